"""`qaeval report`: its recommendation and its exported tables."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec.structs import replace

from qaeval import InputError, evaluate, report, score
from qaeval.engine.analysis.report.page import write_report
from qaeval.engine.analysis.tables import Table, printable
from qaeval.engine.data.question import Question
from qaeval.engine.runs.finished import FinishedRun
from support.runs import numbered, write_run, wrong_where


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
    assert said.startswith("Choose close.\nIt has 89.83% correct on 600 questions, and is 3.00 times as fast as best.")
    assert "best scores highest, but by only 0.17 points" in said
    assert "could change the choice to a faster run, if it is within 1 point: unsure." in said
    assert "Speed: 3.0 questions/s, against 1.0 questions/s for best." in said
    assert "untrained is untrained" in said


def test_a_clear_lead_is_called_one(qaeval, tmp_path):
    said = recommendation(qaeval, tmp_path, best=(1, lambda n: n < 6), poor=(9, lambda n: n < 60))
    assert "is more than chance" in said
    assert said.startswith("Choose best.")


def test_few_contexts_can_decide_and_one_cannot(qaeval, tmp_path):
    readers = {"best": (1, lambda n: False), "poor": (9, lambda n: True)}
    assert "is more than chance" in recommendation(qaeval, tmp_path / "few", 10, **readers)
    said = recommendation(qaeval, tmp_path / "one", 1, **readers)
    assert "all on one context, so that may be chance" in said
    assert "Choose" not in said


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


def test_the_decision_says_where_the_choice_is_weak_and_where_another_beats_it(qaeval, tmp_path):
    sets = {"SQuAD": numbered(100, 1), "DROP": numbered(100, 1)}
    for name, misses, memory in (("a", {"SQuAD": 0, "DROP": 40}, 900.0), ("b", {"SQuAD": 90, "DROP": 10}, None)):
        answer = lambda set_name, n, q, misses=misses: "dross" if n < misses[set_name] else "gold"  # noqa: E731
        write_run(tmp_path / "runs" / name, sets, answer, peak_memory_mb=memory)
    said = qaeval("report", tmp_path / "runs", "--out", tmp_path / "r.html", "--tables", tmp_path / "tables").out
    assert said.startswith(
        "Choose a.\nIt has 80.00% correct on 200 questions of 2 sets, and leads b by 30.00 points (95% interval 2"
    )
    assert "Peak memory: 900 MB.\nIt is weakest on DROP, with 60.00% correct on 100 questions." in said
    assert "b beats it on DROP by 30.00 points, which is more than chance." in said
    assert (
        tmp_path / "tables/errors-by-cause.csv"
    ).read_text() == "\ufeffCause,a,b\nWrong place,40,100\nEvery error,40,100\n"
    assert (tmp_path / "tables/f1-by-set.csv").read_text().splitlines()[1].startswith("a,100.0,60.0")
    assert {path.suffix for path in (tmp_path / "tables").iterdir()} == {".csv", ".md", ".tex"}


def test_a_part_with_nothing_to_show_is_left_out(qaeval, tmp_path):
    run = write_run(tmp_path / "run", {"Mine": numbered(3)}, wrong_where(lambda n: False))
    qaeval("report", run, "--out", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text().partition("<script")[0]
    absent = (
        "Errors by cause",
        "When to abstain",
        "Retrieved",
        "Labels to check",
        "Audited score",
        "rare answers",
        "<svg",
        "Peak",
        "by words",
    )
    assert [part for part in absent if part in page] == []


def test_at_an_equal_score_the_faster_run_is_chosen_outright(qaeval, tmp_path):
    said = recommendation(qaeval, tmp_path, exact=(1, lambda n: n < 60), quick=(3, lambda n: n < 60))
    assert said.startswith("Choose quick.\nIt has 90.00% correct on 600 questions, and is 3.00 times as fast as exact.")
    said = recommendation(qaeval, tmp_path / "noisy", 60, exact=(1, lambda n: n < 9), quick=(3, lambda n: n > 50))
    assert said.startswith("Choose quick for now.")


def test_the_decision_counts_only_the_questions_that_all_runs_have(qaeval, tmp_path):
    write_run(tmp_path / "runs/all", {"Mine": numbered(60, 1)}, wrong_where(lambda n: n < 1 or n > 40))
    write_run(tmp_path / "runs/some", {"Mine": numbered(20, 1)}, wrong_where(lambda n: True))
    said = qaeval("report", tmp_path / "runs", "--out", tmp_path / "r.html").out
    assert "are counted, which leaves out 40." in said
    assert "Its most common error, 1 of 1:" in said


def test_runs_of_other_data_are_named(qaeval, tmp_path):
    other = [Question("other", "Which?", "Only gold.", ("gold",))]
    for name, sets in (("a", {"Mine": numbered(5)}), ("b", {"Mine": numbered(5)}), ("c", {"Other": other})):
        write_run(tmp_path / "runs" / name, sets, wrong_where(lambda n: False))
    said = qaeval("report", tmp_path / "runs", "--out", tmp_path / "r.html").out
    assert "no question is in all of the runs." in said
    assert "each group on its own: (a; b) and (c)." in said


def test_alike_names_of_predictions_and_slices_stay_apart(tmp_path):
    rows = [
        {"id": n, "question": f"{n}?", "context": f"{n} gold", "answer": "gold", "c++": "x", "c#": "y"}
        for n in range(9)
    ]
    runs = [
        score(dict.fromkeys(map(str, range(9)), text), rows, name="mine", out=tmp_path / folder)
        for folder, text in (("new", "gold"), ("old", "dross"))
    ]
    made = report(runs, tmp_path / "r.html", slice=["c++", "c#"], tables=tmp_path / "tables")
    assert "Choose mine, folder new." in str(made)
    assert len({path.read_text() for path in (tmp_path / "tables").glob("f1-by-the-column-*.csv")}) == 2


def log(answers, name, **options):
    rows = [
        {
            "id": n,
            "question": f"Where is shop {n}?",
            "context": f"Shop {n} is in Lyon.",
            "answer": "Lyon",
            "prediction": a,
        }
        for n, a in enumerate(answers)
    ]
    return score(data=rows, name=name, **options)


def test_the_metric_decides_and_the_other_pick_is_explained(tmp_path):
    runs = (
        log(["You will find it in Lyon, I believe."] * 57 + ["Nice"] * 3, "wordy"),
        log(["Lyon", "Nice"] * 30, "terse"),
    )
    said = str(report(runs, tmp_path / "r.html"))
    assert said.startswith("Choose wordy.\nIt has 95.00% correct on 60 questions, and leads terse by 45.00 points")
    assert "By F1 the choice would be terse, which has F1 50.00 against 21.11." in said
    assert "wordy has 57 right answers with F1 under 50, and terse has 0." in said
    assert "Its most common error, 3 of 3" in said
    said = str(report(runs, tmp_path / "r.html", metric="f1"))
    assert said.startswith("Choose terse.\nIt has F1 50.00 on 60 questions, and leads wordy by 28.89 F1")
    assert "By correct answers the choice would be wordy, which has 95.00% correct against 50.00." in said


def test_an_unclear_gap_is_never_called_a_lead(qaeval, tmp_path):
    said = recommendation(qaeval, tmp_path, 100, a=(1, lambda n: n < 10), b=(3, lambda n: 50 < n < 63))
    assert said.startswith("Choose a for now.\nIt has 90.00% correct on 100 questions, and the data cannot yet tell it")
    assert "more contexts would show it" in said
    assert "lead" not in said
    assert "is more than chance" not in said


def test_training_questions_can_leave_too_few_to_tell(tmp_path):
    runs = [FinishedRun.open(log([text] * 40, text).path) for text in ("Lyon", "Nice")]
    runs[0] = runs[0].with_records([replace(r, seen=int(r.id) > 4, extra={"area": "x"}) for r in runs[0].records()])
    assert write_report(runs, tmp_path / "r.html", columns=["area"]).decision.sentences[:2] == [
        "The data cannot tell which reader to choose.",
        "Lyon was trained on 35 of the 40 questions, which leaves too few.",
    ]


def test_the_audited_score_is_printed_and_saved_and_a_run_without_labels_says_so(tmp_path):
    runs = log(["Lyon"] * 30 + ["Nice"] * 10, "labelled"), log(["Paris"] * 40, "later")
    labels = [{"id": n, "prediction": "Lyon", "correct": n > 1, "audit": True} for n in range(10)]
    made = report(runs, tmp_path / "r.html", tables=tmp_path, labels=labels)
    (name, own), *others = made.audited.items()
    assert (name, own.score, own.labels, own.agreement, others) == ("labelled", pytest.approx(75 - 20), 10, 80, [])
    assert own.interval[0] < 55 < own.interval[1]
    assert "There is none for later" in str(made)
    _, first, second = csv.reader((tmp_path / "audited-score.csv").read_text("utf-8-sig").splitlines())
    assert (first[:2], second) == (["labelled", "55.0"], ["later", "", "", "", "", "", "10"])
    plain = report(runs, tmp_path / "r.html", labels=[label | {"audit": False} for label in labels])
    assert (plain.audited, "Audited" in str(plain)) == ({}, False)


def test_every_label_to_check_is_saved_whole(tmp_path):
    long = "Besançon or " + "some town far away " * 9 + "from here"
    report([log([long] * 25, name) for name in "ab"], tmp_path / "r.html", tables=tmp_path)
    saved = (tmp_path / "labels-to-check.csv").read_bytes()
    assert (saved[:3], saved.decode().count(long)) == (b"\xef\xbb\xbf", 25)


@pytest.mark.parametrize(
    ("name", "text", "ours"),
    [
        ("r.html", "<!doctype html><title>My site</title>", False),
        ("r.html", "", True),
        ("r.html", '<!doctype html>\n<html lang="en">\n<head>\n<title>qaeval report</title>', True),
        ("runs.csv", "Run,Date,Notes\n1,today,good\n", False),
        ("ranking.csv", "Rank,Run,F1,Against the best\n1,a,80.0,\n", True),
        ("ranking.md", "# My ranking\n", False),
        ("ranking.tex", "\\section{Rank & Run}\n", False),
        ("errors-by-cause.csv", "\0\xff", False),
    ],
)
def test_only_an_earlier_report_or_table_is_replaced(tmp_path, name, text, ours):
    run, folder = log(["Lyon", "Nice"], "a"), tmp_path / "out"
    folder.mkdir()
    (folder / name).write_text(text)
    if ours:
        for metric in ("f1", "correct"):
            report(run, folder / "r.html", tables=folder, metric=metric)
        assert (folder / name).read_text() != text
    else:
        with pytest.raises(InputError, match="would be replaced"):
            report(run, folder / "r.html", tables=folder)
        assert {path.name: path.read_text() for path in folder.iterdir()} == {name: text}


def test_the_labels_file_is_never_replaced(tmp_path):
    labels = tmp_path / "errors-by-cause.csv"
    labels.write_text("Cause,id,prediction,correct\nx,1,Nice,no\n")
    with pytest.raises(InputError, match="is an input"):
        report(log(["Lyon", "Nice"], "a"), tmp_path / "r.html", tables=tmp_path, labels=labels)


def test_the_latency_says_what_was_timed(tmp_path):
    run = evaluate(lambda pairs: ["gold"] * len(pairs), [{"question": "Which?", "context": "gold", "answer": "gold"}])
    (latency,) = (line for line in report(run, tmp_path / "r.html").recommendation if line.startswith("Latency"))
    assert latency.endswith("a question. The median time of one call of the reader.")


def test_among_ties_it_names_the_cheapest_and_the_fastest_and_plots_cost(qaeval, tmp_path):
    def served(name, rate, cost, wrong):
        path = write_run(
            tmp_path / name, {"Mine": numbered(50)}, wrong_where(wrong), rate=rate, settings=None, kind=None
        )
        results = json.loads((path / "results.json").read_text())
        results["sets"]["Mine"] |= {"cost": cost, "input_tokens": 20_000, "output_tokens": 500}
        (path / "results.json").write_text(json.dumps(results | {"endpoint": f"{name}@http://localhost/v1"}))
        return path

    runs = served("dear", 50, 2.0, lambda n: n < 10), served("cheap", 5, 0.03, lambda n: 5 < n < 17)
    said = qaeval("report", *runs, served("poor", 500, 0.001, lambda n: n < 70), "--out", tmp_path / "r.html").out
    assert "the cheapest is cheap, which costs 0.300 for 1,000 questions. The fastest is dear." in said
    assert "Cost of 1,000" in said and "200.00" in said
    assert "Correct against cost" in (tmp_path / "r.html").read_text()
