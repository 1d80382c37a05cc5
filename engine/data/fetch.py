"""Downloads the official files once, verified by checksum."""

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from ..utils.errors import RunError, flag
from ..utils.progress import Bar, log, progress_bar
from ..utils.storage import cache_lock
from .catalog import OfficialFile

RETRIES = 2
TIMEOUT_SECONDS = 30


class _PoochBar:
    """A `Bar` in the shape that pooch drives."""

    total = 0

    def __init__(self, bar: Bar) -> None:
        self.update, self.reset = bar.advance, bar.restart

    def close(self) -> None:
        self.reset()


def _address(file: OfficialFile) -> str:
    mirror = os.environ.get("QAEVAL_MIRROR")
    return f"{mirror.rstrip('/')}/{file.relative_path}" if mirror else file.url


def fetch(files: Iterable[OfficialFile], folder: Path) -> tuple[list[Path], dict[str, str]]:
    """Put `files` under `folder`. Gives the paths of those that are there, and why each other set is not."""
    import pooch
    import requests

    pooch.get_logger().disabled = True
    folder.mkdir(parents=True, exist_ok=True)
    paths: list[Path] = []
    failures: dict[str, str] = {}
    unreachable: set[str] = set()
    with cache_lock(folder / "downloads"):
        for file in files:
            name, url = file.relative_path, _address(file)
            host = urlsplit(url).netloc
            if host in unreachable and not (folder / name).exists():
                failures[file.set] = f"cannot reach {host}"
                continue
            store = pooch.create(
                folder, "", registry={name: f"sha256:{file.sha256}"}, urls={name: url}, retry_if_failed=RETRIES
            )
            if not (folder / name).exists():
                log.info("Downloading %s (%.1f MB) from %s", name, file.bytes / 1e6, url)
            try:
                with progress_bar(name, file.bytes) as bar:
                    downloader = pooch.HTTPDownloader(_PoochBar(bar), 1 << 16, timeout=TIMEOUT_SECONDS)
                    paths.append(Path(store.fetch(name, downloader=downloader)))
            except requests.ConnectionError:
                unreachable.add(host)
                failures[file.set] = f"cannot reach {host}"
            except requests.RequestException as error:
                failures[file.set] = f"download failed: {error}"
            except ValueError:
                failures[file.set] = f"{url} does not have the official checksum"
    return paths, failures


def explain(failures: dict[str, str]) -> str:
    """One message for the sets that could not be had."""
    reasons = {why: [name for name in failures if failures[name] == why] for why in failures.values()}
    listed = "; ".join(f"{', '.join(names)} ({why})" for why, names in reasons.items())
    return f"Could not get {listed}. Pass local files with {flag('data', 'PATH')}, or try {flag('data', 'sample')}."


def require_all(failures: dict[str, str]) -> None:
    if failures:
        raise RunError(explain(failures))
