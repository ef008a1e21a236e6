"""Joins or starts a Ray cluster, and says how many workers it has room for."""

import logging
import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from textclf_tasks.errors import TextclfError
from textclf_tasks.systems.interface import System

LOCAL = "local"


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Leaving ends this job's workers, and a local cluster. A caller's own connection stays."""
    if address == LOCAL:
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # It listens on loopback.
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    if ray.is_initialized():
        yield ray
        return
    own = {"include_dashboard": False} if address == LOCAL else {}
    try:
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **own)
        except (ConnectionError, ValueError) as error:
            raise TextclfError(
                f"cannot join a Ray cluster at {address!r} ({error}). Start one with "
                "`ray start --head`, or use --ray local"
            ) from error
        yield ray
    finally:
        ray.shutdown()


def needs_of(
    system: System, stated: Mapping[str, float], nodes: list[dict[str, float]]
) -> dict[str, float]:
    """By Ray's names. A language model gets a GPU if there is one."""
    has_gpus = any(node.get("GPU") for node in nodes)
    gpus = stated.get("gpus", int(has_gpus and not system.needs.folds))
    needs = {"GPU": gpus, "CPU": stated.get("cpus", 1)}
    if not any(needs.values()) or any(each > 1 and each % 1 for each in needs.values()):
        raise TextclfError("gpus and cpus are whole numbers or fractions under 1, and not both 0")
    if not room_for(needs, nodes):
        raise TextclfError(
            f"no node has the {needs['GPU']:g} gpus and {needs['CPU']:g} cpus that "
            f"{system.stage.label if system.stage else system.identity.name} needs; "
            "lower them, or add a node"
        )
    return needs


def room_for(needs: Mapping[str, float], nodes: list[dict[str, float]]) -> int:
    wanted = {name: amount for name, amount in needs.items() if amount}
    return sum(
        min(math.floor(node.get(name, 0) / amount + 1e-9) for name, amount in wanted.items())
        for node in nodes
    )
