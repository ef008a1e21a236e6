"""Tries `textclf_api` on llama.cpp's server: no flags, too small a context, and its cache.

It needs `pip install gguf`, and the path of `llama-server` as its argument.
"""

import sys
import tempfile

from llama_server import serving, write_gguf
from transformers import AutoModelForCausalLM, AutoTokenizer

from textclf_tasks import read_run, sweep

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHORT = {"gen_kwargs": "max_tokens=4"}
CASES = {
    "no flags": {"limit": 4},
    "6 shots": {"shots": 6, "limit": 40, **SHORT},
    "20NG, some prompts too long": {
        "tasks": "textclf_20ng",
        "shots": 2,
        "limit": 20,
        "max_words": 170,
        **SHORT,
    },
    "32 shots, every prompt too long": {"shots": 32, "limit": 40, **SHORT},
}

with tempfile.TemporaryDirectory() as folder:
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    write_gguf(model, AutoTokenizer.from_pretrained(MODEL), f"{folder}/model.gguf")
    with serving(sys.argv[1], f"{folder}/model.gguf", slots=1, context=512) as url:
        server = {"model": "textclf_api", "model_args": f"model=m,base_url={url}", "output": folder}
        for name, settings in CASES.items():
            (cell,) = sweep(**server, **{"tasks": "textclf_trec"} | settings)
            if cell.error:
                print(f"{name}: {cell.error}")
                continue
            run = read_run(cell.path)
            tokens = run.columns["tokens_in"].sum()
            cached = sum(each for each in run.columns["tokens_cached"] if each > 0)
            print(f"{name}: mode {run.signature.mode}, {cached:.0f} of {tokens:.0f} tokens cached")
