"""Compares Inspect, and a batch, with `textclf_api` on llama.cpp's server: requests and labels.

It needs `pip install gguf`, and the path of `llama-server` as its argument.
"""

import json
import os
import random
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import product
from pathlib import Path

import requests
from hosted_agreement import main
from measuring import run

from textclf_tasks import read_run, sweep
from textclf_tasks.lab.records.loading import load_runs

ITEMS, TOKENS = 40, 24


def recording_proxy(url, written):
    """Keeps what the server wrote for each request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            answer = requests.post(f"{url}/chat/completions", json=body, timeout=600)
            written[json.dumps(body, sort_keys=True)] = answer.json()["choices"][0]["message"]
            self.send_response(answer.status_code)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(answer.content)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"


def through_inspect(place, url, task, shots, mode, limit):
    os.environ.update(LLAMA_API_KEY="none", LLAMA_BASE_URL=url)
    flags = f"--limit {ITEMS} -T shots={shots} -T mode={mode} --max-tokens {limit}"
    flags += f" --model openai-api/llama/m --max-connections 4 --log-dir {place}"
    run("inspect", "eval", f"textclf_tasks/{task}", *flags.split())


def through_a_batch(place, url, task, shots, mode, limit):
    flags = f"--prompts batch --model m --limit {ITEMS} --shots {shots} --mode {mode}".split()
    flags += ["--gen_kwargs", f"max_tokens={limit}"]
    run("textclf", "items", f"textclf_{task}", *flags, "--output", f"{place}.jsonl")
    answers = []
    for line in map(json.loads, Path(f"{place}.jsonl").read_text().splitlines()):
        sent = requests.post(url.removesuffix("/v1") + line["url"], json=line["body"], timeout=600)
        response = {"status_code": sent.status_code, "body": sent.json()}
        answers.append(json.dumps({"custom_id": line["custom_id"], "response": response}))
    Path(f"{place}.out").write_text("\n".join(random.Random(0).sample(answers, len(answers))))
    run("textclf", "import", f"{place}.out", f"--task=textclf_{task}", *flags, "--output", place)


def compare(folder, server):
    written = {}
    url = recording_proxy(server["model_args"].partition("base_url=")[2], written)

    def sent():
        so_far = dict(written)
        written.clear()
        return so_far

    for task, shots, mode in product(("trec", "20ng"), (0, 4), ("generate", "top_logprobs")):
        limit = TOKENS if mode == "generate" else 1
        grid = {"tasks": f"textclf_{task}", "shots": shots, "mode": mode, "limit": ITEMS}
        model = {"model_args": f"model=m,base_url={url}", "gen_kwargs": f"max_tokens={limit}"}
        (cell,) = sweep(**server | model, **grid, output=f"{folder}/runs")
        ours, asked = read_run(cell.path), sent()
        for route in (through_inspect, through_a_batch):
            place = f"{folder}/{route.__name__}-{task}-{shots}-{mode}"
            route(place, url, task, shots, mode, limit)
            ((theirs,), _) = load_runs([place])
            again = sent()
            print(
                f"{task}, {shots} shots, {mode}, {route.__name__}: equal requests "
                f"{again.keys() == asked.keys()}, equal signatures "
                f"{ours.signature == theirs.signature}, "
                f"{sum(again.get(body) == asked[body] for body in asked)} equal texts, "
                f"{(ours.pred == theirs.pred).sum()} of {ITEMS} equal predictions, "
                f"{(ours.pred < 0).sum()} invalid",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1], [compare])
