"""`latest` is the run of the last command that makes one, or else it is refused."""

from pathlib import Path

import pytest

import qaeval as library
from support.data import mixed_questions, write_mrqa


@pytest.fixture
def ready(qaeval, reader, tmp_path, monkeypatch):
    """A finished run, its baseline and its predictions, and the command that made it."""
    monkeypatch.chdir(tmp_path)
    write_mrqa(tmp_path / "mine.jsonl", mixed_questions()[:4])
    command = f"run --reader {reader('bert').path} --data mine.jsonl"
    qaeval(*command.split(), "--out", "first")
    qaeval("check", "latest", "--save-baseline", "b.json")
    Path("plan.toml").write_text(f'[[readers]]\nreader = "{reader("bert").path}"\nrun.data = "absent.jsonl"')
    return command


@pytest.mark.parametrize(
    ("failing", "reason"),
    [
        ("{run} --data absent.jsonl", "last run failed: absent.jsonl: no such file"),
        ("{run} --length 0", "last run failed: --length 0"),
        ("{run} --precison fp32", "last run failed: No such option"),
        ("score --data absent.jsonl --predictions first/predictions/Mine.json", "last score failed: absent"),
        ("score --data mine.jsonl --oot=s", "last score failed: No such option"),
        ("study plan.toml", "last study failed: plan.toml, reader 1"),
    ],
)
def test_after_a_failure_latest_is_refused_until_a_run_succeeds(qaeval, ready, failing, reason):
    qaeval(*failing.format(run=ready).split(), code=2)
    for command in ("check latest --baseline b.json", "compare first latest", "report latest"):
        assert reason in qaeval(*command.split(), code=2).err
    qaeval(*ready.split(), "--out", "second")
    for command in ("check latest --baseline b.json", "compare first latest", "report latest"):
        assert f"latest is the run in {Path('second').resolve()}" in qaeval(*command.split()).err


@pytest.mark.parametrize(
    "other",
    [
        "study plan.toml --dry-run",
        "export --checkpoint ./absent",
        "train --reader nobody",
        "check nowhere --baseline b.json",
    ],
)
def test_other_commands_leave_it_alone(qaeval, ready, other):
    qaeval(*other.split(), code=2)
    qaeval("run", "--help")
    assert f"Run: {Path('first').resolve()}" in qaeval("check", "latest", "--baseline", "b.json").out


def test_a_run_that_is_under_way_stopped_or_half_done_is_no_latest(qaeval, ready):
    def stopped(batch):
        assert "last run has not finished" in qaeval("check", "latest", "--baseline", "b.json", code=2).err
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        library.evaluate(stopped, "mine.jsonl")
    assert "has not finished" in qaeval("check", "latest", "--baseline", "b.json", code=2).err
    with pytest.raises(library.RunError):
        library.evaluate([lambda batch: ["x"] * len(batch), str], "mine.jsonl")
    with pytest.raises(library.InputError, match="last run failed: str returned"):
        library.load_run("latest")
