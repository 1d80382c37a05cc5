"""Starts a private Ray on this machine, or joins a cluster."""

import logging
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from ...utils import hardware
from ...utils.errors import InputError, RunError, flag, one_line
from ...utils.progress import log

LOCAL = "local"
CHECKED_RELEASE = "2.61."

# With its defaults Ray asks cloud metadata addresses where it runs, and listens on every interface. These, and a
# bootstrap file in HOME, keep the checked release on loopback.
_SILENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/"}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_CONNECT_SECONDS = 5


@contextmanager
def _environment(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


@contextmanager
def connected(address: str, gpus: int) -> Iterator[None]:
    """`gpus` is how many a local Ray may use."""
    local = address == LOCAL
    if not local:
        _require_listener(address)
    with TemporaryDirectory(prefix="qaeval-", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        # Ray reads some of these when it is imported. Its workers need no user's files.
        with _environment(
            _SILENT | (_LOOPBACK | {"HOME": home, "PYTHONPATH": os.pathsep.join(sys.path)} if local else {})
        ):
            try:
                import ray
            except ImportError as error:
                raise InputError(
                    f"{flag('ray')} needs qaeval's ray extra: pip install '.[ray]' in its folder."
                ) from error
            if local and not ray.__version__.startswith(CHECKED_RELEASE):
                raise InputError(
                    f"{flag('ray', 'local')} keeps Ray {CHECKED_RELEASE}x off the network, and {ray.__version__} is "
                    "installed. Install qaeval's ray extra, or start Ray yourself and give its address."
                )
            own = {"num_cpus": hardware.cores(), "num_gpus": gpus, "include_dashboard": False} if local else {}
            if local:  # only shards pass through the store
                own["object_store_memory"] = min(1 << 29, psutil.virtual_memory().total // 20)
            log.info("Starting Ray." if local else f"Joining Ray at {address}.")
            try:
                ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **own)
            except Exception as error:  # Ray raises many types here
                raise RunError(
                    f"{flag('ray', address)} failed: {one_line(error)[:300]}. Check it with ray status, or leave "
                    f"{flag('ray')} out."
                ) from error
        try:
            yield
        finally:
            ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself would try a wrong address for minutes."""
    if address == "auto":
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 65536):
        raise InputError(f"{flag('ray', address)} is no address. Give local, auto, or the head node's HOST:PORT.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"{flag('ray', address)}: nothing answers there ({error}). Start the cluster, or give local."
        ) from error
