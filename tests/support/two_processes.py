"""One of two processes that score the demo task together. It takes its rank and a folder."""

import json
import sys
from pathlib import Path

import torch
from support.harness import FakeLM, simple_evaluate
from torch import distributed

CALIBRATIONS = ("batch", "contextual")


class Together(FakeLM):
    """It gathers as `hf` does under accelerate, which needs several GPUs."""

    def all_gather(self, tensor):
        return torch.stack(self.gather_object(tensor))

    def gather_object(self, obj, dst=0):
        gathered = [None] * self.world_size
        distributed.all_gather_object(gathered, obj)
        return gathered

    def barrier(self):
        distributed.barrier()


def scored(lm, calibration):
    results = simple_evaluate(lm, options={"calibration": calibration}, num_fewshot=2, limit=21)
    return results and {
        "metrics": results["results"]["textclf_demo"],
        "signature": results["configs"]["textclf_demo"]["metadata"]["signature"],
    }


if __name__ == "__main__":
    rank, folder = int(sys.argv[1]), Path(sys.argv[2])
    distributed.init_process_group("gloo", (folder / "meeting").as_uri(), rank=rank, world_size=2)
    found = [scored(Together(rank=rank, world_size=2), each) for each in CALIBRATIONS]
    (folder / f"{rank}.json").write_text(json.dumps(found))
    distributed.destroy_process_group()
