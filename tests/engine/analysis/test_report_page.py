"""The report in a real browser."""

import csv
import random
import shutil
import sys
from pathlib import Path

import pytest

import qaeval
from qaeval.engine.analysis.report import browser
from qaeval.engine.data.question import Question
from qaeval.engine.runs.finished import FinishedRun
from support.browser import matching, opened, saved, visit
from support.runs import numbered, write_run, wrong_where

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")

HOSTILE = '=1</script><img src=x onerror="alert(1)"><!-- {{ 1 }} $\\x$ &amp;'


def test_the_filters_work_and_nothing_is_loaded_or_run(tmp_path):
    odd = [
        Question("hostile", HOSTILE, f"{HOSTILE} gold and dross", (HOSTILE,)),
        Question("rare", "Which museum?", "😀 dross, the Katyń Museum, then more dross.", ("Katyń Museum",)),
    ]
    sets = {"SQuAD": numbered(40), "DROP": odd}
    write_run(tmp_path / "a", sets, wrong_where(lambda n: n < 30), HOSTILE, rate=30)
    write_run(tmp_path / "b", sets, lambda name, n, q: "Museum, then" if q.id == "rare" else q.answers[0], length=1024)
    with opened(qaeval.report(tmp_path, tmp_path / "r.html").path) as (page, seen):

        def shown():
            return page.locator("article h3").all_inner_texts()

        page.select_option("#run", "0")
        assert (matching(page), len(shown())) == (32, 25)
        page.click("#more")
        assert len(shown()) == 32
        page.select_option("#set", "DROP")
        assert shown() == [HOSTILE, "Which museum?"]
        page.select_option("#show", "alone")
        assert shown() == [HOSTILE]
        with page.expect_download() as download:
            page.click("#save")
        (row,) = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
        assert (row["question"], row["prediction"], row["run_cause"]) == ("'" + HOSTILE, "dross", "wrong_place")
        page.select_option("#show", "errors")
        page.fill("#search", "KATYŃ")
        assert page.locator("article mark").all_inner_texts() == ["dross", "Katyń Museum"]
        page.fill("#search", "then MORE")  # only in the context
        assert (shown(), page.inner_text("article mark.found")) == (["Which museum?"], "then more")
        page.fill("#search", "KATYŃ")
        page.select_option("#run", "b")
        page.select_option("#show", "all")
        assert page.locator("#versus option:disabled").all_inner_texts() == ["b"]
        page.click("nav a[href='#errors']")
        page.wait_for_url("**#run=1*")
        page.reload()  # the filters are in the address
        page.wait_for_selector("article")
        assert page.locator("article mark").all_inner_texts() == ["Katyń ", "Museum", ", then"]
        assert page.inner_text("article mark.gold.predicted") == "Museum"
        with page.expect_download() as download:
            page.click("[data-file='correct-by-set.csv']")
        assert list(csv.reader(download.value.path().read_text().splitlines()))[1][0] == "'" + HOSTILE
        assert page.locator("img").count() == 0
        assert page.locator("figure").nth(1).locator(".name").last.text_content().startswith("=1</script>")
        for width in (1400, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.evaluate("dispatchEvent(new Event('beforeprint'))")  # it opens the details
        assert (
            page.evaluate("[...document.querySelectorAll('.scroll')].filter(e => e.scrollWidth > e.clientWidth)") == []
        )
        assert (seen.problems, {url.partition("#")[0] for url in seen.requests}) == ([], {page.url.partition("#")[0]})


def test_a_saved_list_reads_back_as_the_same_questions(tmp_path):
    texts = [
        "=1+1",
        "'=2",
        "-3",
        "a|b",
        'say "x", y',
        "two\r\nlines\n",
        " padded ",
        "[1, 2]",
        "(a)",
        "é😀",
        "007",
        "a;b",
    ]
    rows = [
        {"id": f"-{n}", "question": f"{text}?", "context": text * 2, "answers": [text, texts[n - 1]][: 1 + n % 2]}
        | {"subset": "AB"[n % 2], "area": "@home", "output": "x"}
        for n, text in enumerate(texts)
    ]
    rows += [
        rows[0] | {"id": "none", "answers": [], "is_impossible": True},
        rows[0] | {"id": "two", "answers": ["x", "y"]},
    ]
    runs = [qaeval.score({row["id"]: said[n % 12] for n, row in enumerate(rows)}, rows) for said in (texts, [""] * 12)]

    def held(run):
        fields = "set", "id", "question", "context", "answers", "unanswerable", "prediction", "correct"
        return {(*(getattr(r, name) for name in fields), r.extra["area"]) for r in FinishedRun.open(run.path).records()}

    with opened(qaeval.report(runs, tmp_path / "r.html").path, "#run=0&versus=1&show=all") as (page, _):
        path = saved(page, "#save", tmp_path / "saved.csv")
    assert held(qaeval.score(data=path)) == held(runs[0])
    assert ',"x|y",' in path.read_text()


def test_the_threshold_that_is_looked_up_is_the_commands(tmp_path):
    chance, rows, said, scores = random.Random(1), [], {}, {}
    for n in range(400):
        scores[str(n)] = doubt = chance.random()
        said[str(n)] = "dross" if chance.random() < doubt**2 else chance.choice(["red gold", "It is the red gold bar."])
        rows.append(
            {"id": n, "question": f"{n}?", "context": f"{n // 3} red gold", "answer": "red gold" if n % 40 else "N/A"}
        )
    run = qaeval.score(said, rows, no_answer_scores=scores)
    with opened(qaeval.report(run, tmp_path / "r.html").path) as (page, seen):
        for metric, floors in (("correct", (30, 75, 82.55, 86)), ("f1", (60,))):
            visit(page, qaeval.report(run, tmp_path / "r.html", metric=metric).path)
            for floor in floors:
                page.fill("#precision", str(floor))
                expected = qaeval.threshold(run, min_precision=floor, metric=metric).threshold
                assert page.inner_text("#thresholds code") == f"--no-answer-threshold={expected!r}"
                assert f"answers {sum(s <= expected for s in scores.values()) / 4:.2f}%" in page.inner_text(
                    "#thresholds"
                )
        page.fill("#precision", "99.9")
        assert "cannot show a precision of 99.9" in page.inner_text("#thresholds")
        assert seen.problems == []


@pytest.fixture
def three_runs():
    chance, rows = random.Random(0), []
    for n in range(3000):
        context = " ".join(f"w{chance.randrange(10**6)}" for _ in range(60)) + " red gold, dross."
        gold = "N/A" if n % 9 == 0 else "red gold"
        rows.append(
            {
                "id": f"q{n}",
                "question": f"Q{n}?",
                "context": context,
                "answer": gold,
                "subset": "AB"[n % 2],
                "area": n % 3,
            }
        )
    texts, ids = ["red gold"] * 3 + ["gold", "red gold, dross", "dross", "lead", ""], [row["id"] for row in rows]
    return [
        qaeval.score(
            {key: chance.choice(texts) for key in ids},
            rows,
            name=name,
            no_answer="N/A",
            no_answer_scores={key: chance.random() for key in ids},
        )
        for name in ("one", "two", "three")
    ]


@pytest.mark.slow
def test_every_count_equals_the_records_even_where_contexts_are_cut(three_runs, tmp_path, monkeypatch):
    monkeypatch.setattr(browser, "MOST_BYTES", 500_000)
    path, (one, two, three) = (
        qaeval.report(three_runs, tmp_path / "r.html", slice="area").path,
        (r.to_pandas() for r in three_runs),
    )
    assert path.stat().st_size < 620_000
    same = (one.prediction == two.prediction) & (two.prediction == three.prediction)
    expected = {
        "run=0&show=errors": one.correct == 0,
        "run=1&show=missed&set=B": (two.correct == 0) & (two.f1 == 0) & (two.set == "B"),
        "run=2&show=right&slice=area+%3D+1": (three.correct > 0) & (three.extra.str["area"] == "1"),
        "run=0&versus=2&show=wins": one.correct > three.correct,
        "run=0&versus=2&show=losses&search=q12": (one.correct < three.correct) & one.id.str.contains("q12"),
        "run=1&show=alone": (two.correct == 0) & ((one.correct > 0) | (three.correct > 0)),
        "run=1&versus=2&show=alone": (two.correct == 0) & (three.correct > 0),
        "run=0&show=all&search=LEAD": one.prediction == "lead",
        "show=agreed": same & (one.correct == 0),
    }
    with opened(path) as (page, seen):
        for fragment, rows in expected.items():
            page.goto(f"{path.as_uri()}#{fragment}")
            page.wait_for_selector(f"#count:text-is('Matching questions: {rows.sum():,}')", timeout=3000)
        assert "characters are here" in page.inner_text("article .cut")
        rows = csv.DictReader(saved(page, "#save", tmp_path / "cut.csv").read_text("utf-8-sig").splitlines())
        assert {(row["context"], row["context_left_out"]) for row in rows} == {("", "true")}
        assert "context is left blank" in page.inner_text("#saved")
        for cause, count in two.cause[two.correct == 0].value_counts().items():
            link = page.locator(f"td a[href='#run=1&show={cause}']")
            link.press("Enter")
            page.wait_for_selector(f"#count:text-is('Matching questions: {count:,}')", timeout=3000)
            assert (link.inner_text(), page.evaluate("document.activeElement.textContent")) == (
                f"{count:,}",
                "Every question",
            )
        assert seen.problems == []


@pytest.mark.slow
@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 390)])
def test_axe_finds_no_serious_violation_and_printing_opens_the_details(three_runs, tmp_path, scheme, width):
    axe = Path(sys.prefix, "node_modules/axe-core/axe.min.js")
    assert axe.exists(), "make test-slow installs axe-core, with npm."
    path, size = qaeval.report(three_runs, tmp_path / "r.html", slice="area").path, {"width": width, "height": 900}
    with opened(path, "#run=0&versus=1&show=differs", color_scheme=scheme, viewport=size) as (page, _):
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator("#details details:not([open])").count() == 0
        page.evaluate(axe.read_text())
        page.click("#start-deciding")
        for key in ("r", "Escape"):  # with the queue open, and with its figures in the page
            page.keyboard.press(key)
            found = page.evaluate("axe.run()")
            assert [
                (v["id"], v["nodes"][0]["html"]) for v in found["violations"] if v["impact"] in ("serious", "critical")
            ] == []
        assert len(found["passes"]) > 20
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("getComputedStyle(document.body).backgroundColor").startswith(
            "rgb(20," if scheme == "dark" else "rgb(255,"
        )
