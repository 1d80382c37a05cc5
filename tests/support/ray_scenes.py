"""Runs with Ray, as `python -m support.ray_scenes SCENE FOLDER ARGUMENTS...` in a network namespace of its own."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from support.processes import start, wait_for_records

# `ray start` makes no worker node while Ray is kept on loopback, so Ray's own test cluster starts the two.
NODES = """
import time, ray.cluster_utils
store = {"object_store_memory": 200_000_000}
nodes = ray.cluster_utils.Cluster(True, head_node_args={"num_cpus": 0, "include_dashboard": False} | store)
nodes.add_node(num_cpus=2, **store)
print(nodes.address, flush=True)
time.sleep(600)
"""


def workers(parent):
    found = []
    for child in psutil.Process(parent).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [child] * " ".join(child.cmdline()).startswith("ray::Worker.answer")
    return found


def kill_workers(process, parent, run, times):
    """Once some answers are in. Each is busy with a shard."""
    wait_for_records(process, run)
    killed = set()
    while len(killed) < times and process.poll() is None:
        for worker in workers(parent)[:1]:
            with contextlib.suppress(psutil.Error):
                worker.kill()
                killed.add(worker.pid)
        time.sleep(0.002)


def local(folder, arguments, times=1):
    with (folder / "said.txt").open("w") as said, start(*arguments, "--ray", "local", stderr=said) as process:
        kill_workers(process, process.pid, folder / "run", times)
    return process.returncode


def doomed(folder, arguments):
    return local(folder, arguments, times=99)


def cluster(folder, arguments):
    """A head with no cores, and a worker node. To both, the reader's folder is empty."""
    (folder / "home").mkdir()
    (folder / "home/ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
    quiet = {
        "HOME": str(folder / "home"),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    }
    hidden = arguments[arguments.index("--reader") + 1]
    command = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        hidden,
        sys.executable,
        "-c",
        NODES,
    ]
    nodes = subprocess.Popen(command, env=os.environ | quiet, stdout=subprocess.PIPE, text=True)
    address = nodes.stdout.readline().strip()
    with (folder / "said.txt").open("w") as said, start(*arguments, "--ray", address, stderr=said) as process:
        kill_workers(process, nodes.pid, folder / "run", 1)
    return process.returncode


def unroutable():
    """How often anything here has tried an address beyond loopback."""
    names, values = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    return int(values[names.index("OutNoRoutes")])


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex() if psutil.net_if_stats()[name].isup] == [], "not isolated"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    scene, folder, *arguments = sys.argv[1:]
    code = globals()[scene](Path(folder), arguments)
    print(json.dumps({"code": code, "unroutable": unroutable()}))
