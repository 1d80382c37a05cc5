"""Files are parsed, data is scanned and records are read once, and Ray starts only for work."""

import pytest

import qaeval
from qaeval.api import planning
from qaeval.engine.data import table
from qaeval.engine.runs.finished import FinishedRun
from qaeval.train import examples
from support.data import sample_questions
from support.forms import flat, lines


@pytest.fixture
def calls(monkeypatch):
    """Lists the calls of a function."""

    def watch(owner, name):
        found, original = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: (found.append(arguments), original(*arguments))[1])
        return found

    return watch


@pytest.fixture
def data(tmp_path):
    rows = [row | {"subset": f"S{n % 3}"} for n, row in enumerate(flat(sample_questions("short")[:9]))]
    (tmp_path / "flat.jsonl").write_text(lines([*rows, rows[0] | {"answers": ["another"]}]), encoding="utf-8")
    return tmp_path / "flat.jsonl"


def test_a_sweep_parses_each_row_once_and_reads_no_earlier_run(reader, data, calls):
    folder = reader("bert").path
    parsed, read = calls(table, "parse_row"), calls(FinishedRun, "records")
    runs = qaeval.evaluate(folder, data, length=[400, 200, 512], overlap=64)
    assert (len(parsed), len(runs[0].sets)) == (10, 3)
    assert not read


def test_a_study_parses_and_scans_its_training_data_once(checkpoint, data, calls):
    train = {
        "backbone": str(checkpoint("roberta")),
        "data": str(data),
        "dev": str(data),
        "epochs": 1,
        "precision": "fp32",
    }
    plan = {
        "run": {"data": str(data)},
        "readers": [{"reader": "roberta", "training": ["single", "multi"], "train": train}],
    }
    parsed, scanned = calls(table, "parse_row"), calls(examples, "_scan")
    assert "To do: 12 of 12 steps" in str(qaeval.study(plan, dry_run=True))
    parsed.clear(), scanned.clear()
    study = qaeval.study(plan)
    assert (len(study.runs), study.failures, study.report.path.exists()) == (4, [], True)
    assert (len(parsed), len(scanned)) == (10, 3)


@pytest.mark.parametrize(("address", "kept_in"), [("local", None), ("local", "out"), ("head:6379", "out")])
def test_ray_is_not_started_when_nothing_is_left_to_run(reader, data, tmp_path, monkeypatch, address, kept_in):
    monkeypatch.setattr(planning, "connected", lambda *_: pytest.fail("Ray was started"))
    first, again = (
        qaeval.evaluate(reader("bert").path, data, out=kept_in and tmp_path / kept_in, ray=r, device="cpu")
        for r in (None, address)
    )
    assert (again.f1, sum(entry.computed for entry in again.sets.values())) == (first.f1, 0)
