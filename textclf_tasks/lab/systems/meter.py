"""Measures what a system in this process costs: its size, and its time on a device."""

import os
import platform
import re
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from textclf_tasks.lab.runs.run import RunDetails


class Meter:
    def __init__(self) -> None:
        self.parameters, self.seconds = 0, 0.0
        self._device, self._started = "cpu", 0.0

    def ready(self, parameters: int = 0, device: object = None) -> None:
        """Adds to the system's size, and starts the clock: loading and training are over."""
        self.parameters += int(parameters)
        self._device = str(device or self._device)
        self.seconds, self._started = 0.0, time.perf_counter()

    def details(self, items: int) -> RunDetails:
        """Returns the size and the time for a record, after this many items."""
        if not self._started:
            return RunDetails()
        seconds = self.seconds + time.perf_counter() - self._started
        return RunDetails(self.parameters or None, seconds / items, _device_name(self._device))


def size_of(network: Any) -> int:
    return sum(weight.numel() for weight in network.parameters())  # Tied weights count once.


@cache  # A baseline asks once for each block.
def _processor() -> str:
    with suppress(OSError, IndexError):
        return re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0]
    return platform.processor() or platform.machine()


def _device_name(device: str) -> str:
    if device.startswith("cuda") and "torch" in sys.modules:
        return sys.modules["torch"].cuda.get_device_name(device)
    name, threads = _processor(), os.environ.get("OMP_NUM_THREADS") or os.cpu_count()
    return f"{name} \u00d7 {threads}" if device == "cpu" else f"{name}, {device}"
