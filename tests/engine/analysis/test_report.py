"""`qaeval report`: its recommendation, its exported tables, and the page in a real browser."""

import csv
import io
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from qaeval.engine.analysis.report import error_browser
from qaeval.engine.analysis.tables import Table, printable
from qaeval.engine.data.question import Question
from support.runs import numbered, write_run, wrong_where

HOSTILE = '</script><img src=x onerror="alert(1)"><!-- {{ 1 }} $\\x$ &amp;'


def recommendation(qaeval, tmp_path, contexts=600, **runs):
    """Each run is its rate, and which questions it gets wrong."""
    for name, (rate, wrong) in runs.items():
        sets = {"SQuAD": numbered(contexts, 1)}
        write_run(tmp_path / "runs" / name, sets, wrong_where(wrong), rate=rate, untrained=name == "untrained")
    return qaeval("report", tmp_path / "runs", "--out", tmp_path / "report.html").out


def test_it_names_the_best_and_the_fastest_that_is_surely_as_good(qaeval, tmp_path):
    said = recommendation(
        qaeval,
        tmp_path,
        best=(1, lambda n: n < 60),
        close=(3, lambda n: n < 61),
        unsure=(5, lambda n: 100 <= n < 162),
        poor=(9, lambda n: n < 120),
        untrained=(99, lambda n: False),
    )
    assert "Best: best, with F1 90.00 on 600 questions of 1 set. The data cannot tell it from close; unsure." in said
    assert "Fastest within 1 F1 of the best: close, at 3.0 questions a second, 3.00 times as fast." in said
    assert "cannot tell whether within 1 F1: unsure." in said
    assert "untrained is untrained" in said


def test_a_clear_lead_is_called_one(qaeval, tmp_path):
    said = recommendation(qaeval, tmp_path, best=(1, lambda n: n < 6), poor=(9, lambda n: n < 60))
    assert "is more than chance" in said
    assert "Fastest within 1 F1 of the best: best" in said


def test_few_contexts_can_decide_and_one_cannot(qaeval, tmp_path):
    readers = {"best": (1, lambda n: False), "poor": (9, lambda n: True)}
    assert "is more than chance" in recommendation(qaeval, tmp_path / "few", 10, **readers)
    said = recommendation(qaeval, tmp_path / "one", 1, **readers)
    assert said.startswith("The data cannot tell")
    assert "Fastest" not in said


def test_only_a_finished_run_and_an_html_name_are_taken(qaeval, tmp_path):
    run = write_run(tmp_path / "run", {"Mine": numbered(2)}, wrong_where(lambda n: n))
    assert "not an HTML file" in qaeval("report", run, "--out", run / "results.json", code=2).err
    assert "not a run folder" in qaeval("report", tmp_path / "nowhere", code=2).err
    (run / "contexts.jsonl").write_text("")
    assert "lack 2 contexts" in qaeval("report", run, "--out", tmp_path / "r.html", code=2).err
    assert not (tmp_path / "r.html").exists()


@given(st.text(st.sampled_from(list("ab1 =+-@|*_`[]()<>&#!\\\"',\n\t;:/~")), min_size=1, max_size=12))
def test_text_stays_text_in_csv_and_markdown(text):
    table, plain = Table(["Name", "F1"], [[text, -1.5]]), printable(text)
    (_, (cell, number)) = csv.reader(io.StringIO(table.csv()))
    assert (cell, number) == ("'" * plain.startswith(tuple("=+-@")) + plain, "-1.5")
    cells = [
        token for token in MarkdownIt("js-default", {"html": True}).parse(table.markdown()) if token.type == "inline"
    ]
    assert len(cells) == 4
    assert {child.type for child in cells[2].children} <= {"text"}
    assert "".join(child.content for child in cells[2].children) == plain


def test_text_stays_text_in_latex():
    row = Table(["Name", "N"], [[r"[a]_b & \input{x} 5% #1 $~^", 1234]]).latex().splitlines()[4]
    expected = r"{[}a]\_b \& \textbackslash{}input\{x\} 5\% \#1 \$\textasciitilde{}\textasciicircum{} & 1,234 \\"
    assert row == expected


def test_the_browser_of_errors_is_capped_and_says_so(qaeval, tmp_path, monkeypatch):
    monkeypatch.setattr(error_browser, "MOST_QUESTIONS", 10)
    run = write_run(tmp_path / "run", {"Big": numbered(50), "Small": numbered(2)}, wrong_where(lambda n: True))
    qaeval("report", run, "--out", tmp_path / "r.html", "--tables", tmp_path / "tables")
    page = (tmp_path / "r.html").read_text()
    assert "10 of the 104 questions" in page
    assert (page.count('"set":"Big"'), page.count('"set":"Small"')) == (6, 4)
    assert (tmp_path / "tables/f1-by-set.csv").read_text() == "Run,Big,Small\nrun,0.0,0.0\n"
    assert {path.suffix for path in (tmp_path / "tables").iterdir()} == {".csv", ".md", ".tex"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser_the_filters_work_and_nothing_is_loaded_or_run(qaeval, tmp_path):
    from playwright.sync_api import sync_playwright

    odd = [
        Question("hostile", HOSTILE, f"{HOSTILE} gold and dross", (HOSTILE,)),
        Question("rare", "Which museum?", "😀 dross, the Katyń Museum, then more dross.", ("Katyń Museum",)),
    ]
    sets = {"SQuAD": numbered(40), "DROP": odd}
    write_run(tmp_path / "a", sets, wrong_where(lambda n: n < 30), HOSTILE)
    write_run(tmp_path / "b", sets, lambda name, n, q: "Museum, then" if q.id == "rare" else q.answers[0], length=1024)
    qaeval("report", tmp_path, "--out", tmp_path / "r.html")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page()
        problems, requests = [], []
        page.on("console", lambda message: problems.append(message.text))
        for event in ("pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())

        def shown():
            return page.locator("article h3").all_inner_texts()

        assert (page.inner_text("#count"), len(shown())) == ("Matching questions: 32", 25)
        page.click("#more")
        assert len(shown()) == 32
        page.select_option("#set", "DROP")
        assert sorted(shown()) == [HOSTILE, "Which museum?"]
        page.select_option("#kind", "alone")
        assert shown() == [HOSTILE]
        page.select_option("#kind", "wrong")
        page.fill("#search", "KATYŃ")
        assert page.locator("article mark").all_inner_texts() == ["dross", "Katyń Museum"]
        page.select_option("#run", "b")
        assert page.locator("article mark").all_inner_texts() == ["Katyń ", "Museum", ", then"]
        assert page.inner_text("article mark.gold.predicted") == "Museum"
        with page.expect_download() as download:
            page.click("[data-file='f1-by-set.csv']")
        assert list(csv.reader(download.value.path().read_text().splitlines()))[1][0] == HOSTILE
        assert (page.locator("img").count(), page.locator("figure svg").count()) == (0, 6)
        for width in (1400, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert (problems, requests) == ([], [page.url])
