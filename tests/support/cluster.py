"""A real Ray cluster on this machine."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

MARK = "TEXTCLF_CLUSTER"
# `ray start` adds no second node to a head on loopback.
NODES = """
import os, sys
from ray.cluster_utils import Cluster
cluster, (nodes, cpus) = Cluster(), map(int, sys.argv[1:])
for number in range(nodes):
    os.environ["NODE"] = str(number)
    cluster.add_node(num_cpus=cpus, include_dashboard=False)
print(cluster.address, flush=True)
sys.stdin.read()
"""


def private(home):
    """An environment in which Ray stays on loopback.

    Without this file in the home folder, a head node asks the clouds' metadata addresses.
    """
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    return os.environ | {
        "HOME": str(home),
        MARK: str(home),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_TMPDIR": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "file:",
    }


def processes_of(environment):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == environment[MARK]:
                found.append(process)
    return found


@contextmanager
def sandbox():
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        environment = private(home)
        try:
            yield environment
        finally:
            for process in processes_of(environment):
                with suppress(psutil.Error):
                    process.kill()


@contextmanager
def cluster(nodes=2, cpus=1):
    """Gives its address, and the environment for a driver."""
    with sandbox() as environment:
        command = [sys.executable, "-c", NODES, str(nodes), str(cpus)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=environment, cwd=environment["HOME"], **pipes) as store:
            yield store.stdout.readline().strip(), environment
