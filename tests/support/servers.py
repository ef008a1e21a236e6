"""Servers on this machine: one whose replies a test decides, and real ones."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import requests as http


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


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@contextmanager
def running(command, health, **others):
    server = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **others
    )
    try:
        for _ in range(600):
            with suppress(http.ConnectionError):
                if http.get(health, timeout=5).ok:
                    break
            time.sleep(0.1)
        yield
    finally:
        server.terminate()
        server.wait()
