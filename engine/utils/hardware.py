"""What this process may use: cores and memory."""

import os
import platform
from pathlib import Path
from typing import Any

import psutil

CORES_VARIABLE = "_QAEVAL_CORES"  # a Ray worker's share
_CGROUP = Path("/sys/fs/cgroup")


def _cgroup_numbers(name: str) -> list[int]:
    """A container's limit, or nothing where there is none."""
    try:
        return [int(word) for word in (_CGROUP / name).read_text().split()]
    except (OSError, ValueError):  # ValueError: the word "max"
        return []


def cores() -> int:
    if share := os.environ.get(CORES_VARIABLE):
        return int(share)
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _cgroup_numbers("cpu.max")
    return min(count, -(-quota[0] // quota[1])) if quota else count


def free_memory() -> int:
    """Bytes that this process can still take."""
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit - used for limit in _cgroup_numbers("memory.max"))])


def _cpu_facts(key: str) -> list[str]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return [line.partition(":")[2].strip() for line in lines if line.startswith(key)]


def cpu_name() -> str:
    return next(iter(_cpu_facts("model name")), platform.processor() or platform.machine())


def cpu_has_bf16() -> bool:
    """In hardware. Elsewhere PyTorch emulates it, far slower than fp32."""
    return bool({"avx512_bf16", "amx_bf16"} & {flag for flags in _cpu_facts("flags")[:1] for flag in flags.split()})


def describe_host() -> dict[str, Any]:
    memory, system = round(psutil.virtual_memory().total / 1e9), f"{platform.system()} {platform.machine()}"
    return {"cpu": cpu_name(), "cores": cores(), "memory_gb": memory, "system": system}
