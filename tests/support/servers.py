"""An HTTP server on this machine, whose replies a test decides."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serve(reply, keys=None, heard=None):
    """`reply(path, json_body)` gives a status, a body, and perhaps headers or a claimed length.

    `keys` is a list that gets each request's Authorization header. `heard` gets all its headers.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if keys is not None:
                keys.append(self.headers.get("Authorization"))
            if heard is not None:
                heard.append(str(self.headers))
            status, body, *more = reply(self.path, json.loads(sent or "null"))
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            headers = {"Content-Length": len(body), "Content-Type": "application/json"}
            for each in more:
                headers |= each if isinstance(each, dict) else {"Content-Length": each}
            with suppress(ConnectionError):  # The client was killed.
                self.send_response(status)
                for name, value in headers.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
