"""Marking answers in the report, in a real browser."""

import random
import shutil

import pytest

import qaeval
from qaeval.engine.data.labels import Label, read_labels
from support.browser import matching, opened, saved, visit

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

ANSWERS = ["Lyon", "It is in Lyon.", "Nice", " Nice\x1f", "=the second city", ""]


def runs_of(count=45, town="Lyon"):
    chance = random.Random(0)
    rows = [
        {"id": n, "question": f"Where is {n}?", "context": f"{n} is in {town}, not Nice.", "answer": town}
        | {"subset": "AAB"[n % 3]}
        for n in range(count)
    ]
    return [
        qaeval.score({n: chance.choice(ANSWERS) for n in range(count)}, rows, name=f"reader-{letter}")
        for letter in "xyz"
    ]


def records(run):
    return list(run.to_pandas().itertuples())


def figures(page, place="#figures"):
    rows = page.locator(f"{place} tbody tr").all()
    return {cells[0]: list(map(float, cells[1:])) for row in rows if (cells := row.locator("td").all_inner_texts())}


def test_a_blind_audit_gives_pythons_figures_and_a_file_of_labels(tmp_path):
    runs, chance = runs_of(), random.Random(1)
    earlier = [{"id": "elsewhere", "prediction": "x", "correct": True}]
    earlier += [{"id": r.id, "prediction": r.prediction, "correct": False} for r in records(runs[0])[:20]]
    path = qaeval.report(runs, tmp_path / "r.html", labels=earlier).path
    with opened(path) as (page, seen):
        page.press("#start-audit", "Enter")
        asked = []
        while not page.inner_text("#progress").startswith("9 questions"):
            asked.append((*page.inner_text("#card .note").split(", "), page.text_content("#card .said")))
            shown = page.inner_html("#queue") + page.inner_html("#figures")
            assert [leak for leak in ("reader-", "predicted", "F1", "gold answer", "<table") if leak in shown] == []
            page.keyboard.press("ArrowRight")  # no answer can be skipped
            page.keyboard.press(chance.choice("rrw"))
        page.keyboard.press("Escape")
        page.wait_for_selector("#figures table")
        live = figures(page)
        visit(page, path)
        assert figures(page) == live
        file = saved(page, "#save-labels", tmp_path / "labels.csv")
        made = qaeval.report(runs, path, labels=file)
        visit(page, path)
        assert page.is_hidden("#stale")  # the marks are labels by now
        assert sorted(read_labels(saved(page, "#save-labels", tmp_path / "again.csv")), key=str) == sorted(
            (label._replace(audit=label.audit or label.id in {n for _, n, _ in asked}) for label in read_labels(file)),
            key=str,
        )
        page.click("#start-audit")
        assert page.inner_text("#progress").startswith("9 questions")
        assert seen.problems == []
    questions = list(dict.fromkeys((name, n) for name, n, _ in asked))
    assert "".join(name for name, _ in questions) == "ABABABABA"
    said = {(r.set, r.id, r.prediction.strip() or "(no answer)") for run in runs for r in records(run)}
    assert {answer for answer in said if answer[:2] in questions} >= set(asked)
    assert len(asked) == len(set(asked))
    assert Label(None, "elsewhere", "x", True, False) in read_labels(file)
    scores = {row[1]: row[2] for row in made._ranking.rows}
    assert {label: own[1:] for label, own in live.items()} == {
        label: pytest.approx([scores[label], own.score, *own.interval, 9, own.agreement], abs=0.0051)
        for label, own in made.audited.items()
    }
    assert any(own.agreement < 100 for own in made.audited.values())


@pytest.mark.slow
def test_a_mark_holds_for_every_run_and_for_no_other_questions(tmp_path):
    runs = runs_of()
    path, other = (
        qaeval.report(own, tmp_path / name).path for own, name in ((runs, "a.html"), (runs_of(45, "Metz"), "b.html"))
    )
    frames = [run.to_pandas().set_index("id") for run in runs]
    row = next(
        n for n in frames[0].index if {frames[0].prediction[n], frames[1].prediction[n]} == {"Nice", " Nice\x1f"}
    )
    with opened(path, f"#run=0&show=errors&search=is+{row}%3F") as (page, seen):
        page.press("article .answer button:text('Right')", "Enter")
        assert page.inner_text("article .verdict").startswith("Right: your mark.")
        gains = [own[1] - own[0] for label, own in sorted(figures(page).items())][:2]
        assert gains == pytest.approx([50 / (frames[0].set == frames[0].set[row]).sum()] * 2, abs=0.011)
        visit(page, path, "#run=1&show=errors")
        assert matching(page) == (frames[1].correct == 0).sum() - 1
        page.click("#start-deciding")
        first = page.inner_text("#card")
        assert "Given by reader-" in first
        page.keyboard.press("w")
        assert "With your 2 marks" in page.inner_text("#queue-figures")
        for key in ("ArrowLeft", "u"):
            page.keyboard.press(key)
        assert (page.inner_text("#card"), "With your 1 mark:" in page.inner_text("#queue-figures")) == (first, True)
        visit(page, other)
        assert (figures(page), page.is_hidden("#unkept"), seen.problems) == ({}, True, [])


@pytest.mark.slow
def test_it_works_and_warns_where_storage_is_refused(tmp_path):
    refuse = "Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('', 'SecurityError') }})"
    with opened(qaeval.report(runs_of(6), tmp_path / "r.html").path, script=refuse) as (page, seen):
        assert page.is_visible("#unkept")
        page.click("#start-audit")
        for key in ("r", "Escape"):
            page.keyboard.press(key)
        (label,) = read_labels(saved(page, "#save-labels", tmp_path / "labels.csv"))
        assert (label.correct, label.audit, seen.problems) == (True, True, [])
