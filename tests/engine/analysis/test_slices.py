"""`--slice` in `compare`, `check` and `report`, and `--min-f1`."""

import pytest

import qaeval as api

AREAS = ["billing"] * 20 + ["<b>shipping</b>"] * 36 + [None] * 4


def run_with(wrong, sliced=True):
    rows = [{"id": n, "question": f"{n}?", "context": f"Text {n // 2}", "answer": "x"} for n in range(60)]
    rows = [row | {"Area": area} for row, area in zip(rows, AREAS, strict=True)] if sliced else rows
    return api.score({n: "y" if n in wrong else "x" for n in range(60)}, rows).path


@pytest.fixture
def runs():
    """The same pooled F1, with billing 75 points worse. The first has no extra column, as an older run has none."""
    return run_with(range(20, 35), sliced=False), run_with(range(15))


def test_compare_has_a_row_for_each_value(qaeval, runs):
    found = qaeval("compare", *runs, "--slice", "area", "--json").json
    assert found["sets"]["data"]["f1"]["difference"] == 0
    figures = {
        value: (c["questions"], c["contexts"], c["f1"]["difference"]) for value, c in found["slices"]["area"].items()
    }
    assert figures == {"billing": (20, 10, -75), AREAS[20]: (36, 18, pytest.approx(1500 / 36)), "(blank)": (4, 2, 0)}
    assert found["slices"]["area"]["billing"]["f1"]["significant"]
    assert "Area = billing" in str(api.compare(*runs, slice="Area"))


def test_a_loss_in_one_slice_fails_the_gate(qaeval, runs, tmp_path):
    qaeval("check", runs[0], "--save-baseline", tmp_path / "baseline.json")
    command = "check", runs[1], "--baseline", tmp_path / "baseline.json"
    qaeval(*command)
    assert "FAILED Area = billing, f1: F1 went from 100.00 to 25.00" in qaeval(*command, "--slice", "Area", code=1).out
    qaeval(*command, "--slice", "Area", "--max-f1-drop", 75)
    qaeval(*command, "--min-f1", 75.01, code=1)


def test_a_floor_needs_no_baseline(qaeval, runs):
    assert api.check(runs[1], min_f1=75).passed
    assert api.check(runs[1], min_f1=75, slice="Area").failures == [
        "Area = billing, min-f1: F1 is 25.00, and must be at least 75."
    ]
    assert "needs a baseline" in qaeval("check", runs[1], "--min-f1", 1, "--max-changed", 1, code=2).err
    assert "out of range" in qaeval("check", runs[1], "--min-f1", "nan", code=2).err
    unlabelled = api.score({"1": "x"}, [{"id": 1, "question": "?", "context": "x"}])
    assert "no gold answers" in qaeval("check", unlabelled.path, "--min-f1", 1, code=2).err


def test_the_report_has_a_table_and_an_unknown_column_is_refused(qaeval, runs, tmp_path):
    report = "report", *runs, "--out", tmp_path / "r.html", "--tables", tmp_path
    qaeval(*report, "--slice", "Area")
    assert "billing,20,100.0,25.0" in (tmp_path / "correct-by-the-column-area.csv").read_text()
    assert "<b>shipping" not in (tmp_path / "r.html").read_text()
    for command in (report, ("compare", *runs), ("check", runs[1], "--baseline", runs[0])):
        assert "Give one of Area" in qaeval(*command, "--slice", "topic", code=2).err
