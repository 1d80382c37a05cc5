"""`job.json`: whose run a folder holds, and of which data."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec

from ..answering.protocol import Profile
from ..utils.errors import flag
from ..utils.storage import Document, fingerprint, read_document

JOB_FILE = "job.json"
_RESTORE = f"Restore it, or give another {flag('out')}."
RESCORED = "scored again"
OF_THE_READER = (
    "weights",
    "re-check",
    "chat template",
    "settings",
    "function",
    "endpoint",
    "predictions",
    "passages",
)  # others may be updated
_RUNTIME = ("backend", "device", "precision", "recheck")


class Job(Document, frozen=True, kw_only=True):
    fingerprints: dict[str, str]
    sets: tuple[str, ...]
    runtime: dict[str, Any] | None = None  # of a local model
    versions: dict[str, str] = msgspec.field(default_factory=dict)  # of the packages that shape its answers

    @classmethod
    def of(cls, profile: Profile, scoring: dict[str, str], sets: tuple[str, ...]) -> "Job":
        """`scoring` has the fingerprints of the data and of how it is scored."""
        facts, prints = profile.facts, profile.fingerprints | scoring
        if not facts.get("backend"):
            return cls(fingerprints=prints, sets=sets)
        return cls(fingerprints=prints, sets=sets, runtime={n: facts[n] for n in _RUNTIME}, versions=facts["versions"])

    @property
    def key(self) -> str:
        """It names the run's folder in the workspace, so it is the same in every release of qaeval."""
        return fingerprint(msgspec.structs.replace(self, versions=self._any_release))

    @property
    def _any_release(self) -> dict[str, str]:
        return self.versions and self.versions | {"qaeval": "0.1.0"}

    def differences(self, stored: "Job", former_settings: Collection[str]) -> list[str]:
        """What makes `stored` the run of another reader or of other sets, which this one must not replace."""
        names = [name for name in OF_THE_READER if stored.fingerprints.get(name) != self.fingerprints.get(name)]
        if "settings" in names and stored.fingerprints.get("settings") in former_settings:
            names.remove("settings")
        others = {
            "sets": set(stored.sets) != set(self.sets),
            "backend, device or precision": stored.runtime != self.runtime,
            "package versions": stored.runtime == self.runtime and stored._any_release != self._any_release,
        }
        return names + [name for name, differs in others.items() if differs]


def stored_job(path: Path) -> Job | None:
    return read_document(path / JOB_FILE, Job, fix=_RESTORE) if (path / JOB_FILE).is_file() else None
