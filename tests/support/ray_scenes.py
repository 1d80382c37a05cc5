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

PORT = 6399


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
    """A head with no cores, and a worker node to which the reader's folder is empty."""
    (folder / "home").mkdir()
    (folder / "home/ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
    quiet = {
        "HOME": str(folder / "home"),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    }
    ray = [str(Path(sys.executable).with_name("ray")), "start", "--block", "--object-store-memory=200000000"]
    head = [*ray, "--head", f"--port={PORT}", "--num-cpus=0", "--include-dashboard=false"]
    hiding = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        arguments[arguments.index("--reader") + 1],
    ]
    node = [*hiding, *ray, f"--address=127.0.0.1:{PORT}", "--num-cpus=2"]
    for command in (head, node):
        started = subprocess.Popen(
            command, env=os.environ | quiet | {"PYTHONUNBUFFERED": "1"}, stdout=subprocess.PIPE, text=True
        )
        assert any("Ray runtime started" in line for line in started.stdout)
    with (
        (folder / "said.txt").open("w") as said,
        start(*arguments, "--ray", f"127.0.0.1:{PORT}", stderr=said) as process,
    ):
        kill_workers(process, started.pid, folder / "run", 1)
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
