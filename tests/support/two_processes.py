"""One of two processes that score the demo task together. It takes its rank, a folder, a model."""

import json
import sys
from pathlib import Path

import torch
from lm_eval.models.huggingface import HFLM
from support.harness import FakeLM, simple_evaluate
from torch import distributed

CALIBRATIONS = ("batch", "contextual")


def together(lm, rank):
    """Has a model gather as `hf` does under accelerate, which needs several GPUs."""

    def gather_object(obj, dst=0):
        gathered = [None] * 2
        distributed.all_gather_object(gathered, obj)
        return gathered

    lm._rank, lm._world_size = rank, 2
    lm.gather_object, lm.barrier = gather_object, distributed.barrier
    lm.all_gather = lambda tensor: torch.stack(gather_object(tensor))
    return lm


def by_hf(lm, cache=None):
    """Each item's scores and written answer. One process has an item more than the other."""
    found = []
    for mode in ("logprob", "generate"):
        flags = {"num_fewshot": 2, "limit": 7, "use_cache": cache, "gen_kwargs": "max_gen_toks=3"}
        if results := simple_evaluate(lm, options={"mode": mode}, **flags):
            samples = sorted(results["samples"]["textclf_demo"], key=lambda each: each["doc_id"])
            found.append(
                [each["score"].get("scores") or each["filtered_resps"] for each in samples]
            )
            found.append(results["config"]["textclf_path"])
    return found


def scored(lm, calibration):
    results = simple_evaluate(lm, options={"calibration": calibration}, num_fewshot=2, limit=21)
    return results and {
        "metrics": results["results"]["textclf_demo"],
        "signature": results["configs"]["textclf_demo"]["metadata"]["signature"],
    }


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    distributed.init_process_group("gloo", (folder / "meeting").as_uri(), rank=rank, world_size=2)
    found = [scored(together(FakeLM(), rank), each) for each in CALIBRATIONS]
    found.append(by_hf(together(HFLM(sys.argv[3], device="cpu"), rank), str(folder / "cache")))
    (folder / f"{rank}.json").write_text(json.dumps(found))
    distributed.destroy_process_group()
