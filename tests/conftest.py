import json
import logging
import os
from dataclasses import dataclass
from functools import cache

import pytest
from hypothesis import settings

from qaeval.api.exporting import cached_export
from qaeval.cli import main
from qaeval.engine.kinds.checkpoints import find_backbone, find_checkpoint
from qaeval.engine.utils.workspace import Workspace
from qaeval.export.reader import write_reader
from support import data  # noqa: F401  (it reads QAEVAL_DATA before `isolated` hides it)
from support.readers import PRESET_BACKBONES

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tiny models gain nothing from threads, and tests run side by side
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, request):
    """A workspace of its own, no way to the official hosts, and no GPU unless the test is about one."""
    monkeypatch.setenv("QAEVAL_HOME", str(tmp_path / "workspace"))
    monkeypatch.setenv("QAEVAL_MIRROR", "none://unset")
    monkeypatch.delenv("QAEVAL_DATA", raising=False)
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    yield
    logging.getLogger("qaeval").handlers = []


@pytest.fixture
def shared_exports(tmp_path, tmp_path_factory):
    """The tests of public readers share the exports and the derived graphs, also across pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    shared = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "shared-exports"
    (tmp_path / "workspace").mkdir()
    for name in ("exports", "cache"):
        (shared / name).mkdir(parents=True, exist_ok=True)
        (tmp_path / "workspace" / name).symlink_to(shared / name)


@pytest.fixture
def public(shared_exports):
    """The reader folder of a public checkpoint."""
    return cache(lambda name: cached_export(Workspace(), find_checkpoint(name), "cpu", None).path)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """The folder of a tiny checkpoint, by its name in `tiny.MODELS`."""
    from support import tiny

    return cache(lambda name: tiny.save(tiny.build(name), tmp_path_factory.mktemp("checkpoint") / name))


@pytest.fixture(scope="session")
def reader(checkpoint, tmp_path_factory):
    """The export of a tiny checkpoint, or with `preset:` before the name, of a preset on a tiny backbone."""

    @cache
    def export(name):
        preset = name.removeprefix("preset:")
        found = (
            find_checkpoint(checkpoint(name))
            if preset == name
            else find_backbone(preset, checkpoint(PRESET_BACKBONES[preset]))
        )
        return write_reader(found, tmp_path_factory.mktemp("reader") / preset, "cpu", "fp32")

    return export


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def qaeval_command(qaeval):
    """For tests that import the package under its own name."""
    return qaeval


@pytest.fixture
def qaeval(capsys):
    """Run a command in this process, and require its exit code. Any other exception would be a traceback."""

    def run(*arguments, code=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        outcome = Outcome(stop.value.code or 0, *capsys.readouterr())
        assert outcome.code in (code if isinstance(code, tuple) else (code,)), outcome.err
        return outcome

    return run


def pytest_terminal_summary(terminalreporter):
    """What passing tests measured, for the report of make test-gpu."""
    for report in terminalreporter.stats.get("passed", []):
        for _, value in report.user_properties:
            terminalreporter.write_line(f"{report.head_line}: {value}")
