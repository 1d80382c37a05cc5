"""`qaeval check`: what it passes, what it fails, and what it refuses to judge."""

import itertools
import json
import random
import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from qaeval.engine.data.question import Question
from support import tiny
from support.data import mixed_questions, write_mrqa


def numbered(count, prefix="q"):
    return [Question(f"{prefix}{n}", f"Which is word {n}?", f"It is word{n}.", (f"word{n}",)) for n in range(count)]


@pytest.fixture
def scored(qaeval, tmp_path):
    """A run folder in which every answer is right, apart from those in `answers`."""
    numbers = itertools.count()

    def make(answers=None, **sets):
        folder = tmp_path / f"scored-{next(numbers)}"
        sets = sets or {"Mine": numbered(200)}
        for name, questions in sets.items():
            write_mrqa(folder / "data" / f"{name}.jsonl", questions, name)
        texts = {q.id: "".join(q.answers[:1]) for questions in sets.values() for q in questions} | (answers or {})
        (folder / "made.json").write_text(json.dumps({key: text for key, text in texts.items() if text is not None}))
        qaeval("score", "--data", folder / "data", "--predictions", folder / "made.json", "--out", folder / "run")
        return folder / "run"

    return make


@pytest.fixture(params=["folder", "file"])
def check(qaeval, tmp_path, request):
    """A saved baseline must judge as its run does."""

    def call(run, baseline, *options, code=0):
        if request.param == "file":
            qaeval("check", baseline, "--save-baseline", tmp_path / "baseline.json")
            baseline = tmp_path / "baseline.json"
        return qaeval("check", run, "--baseline", baseline, *options, code=code)

    return call


@pytest.fixture
def ran(qaeval, reader, tmp_path):
    data = write_mrqa(tmp_path / "mine.jsonl", mixed_questions())

    def make(out, *options, name="bert"):
        qaeval("run", "--reader", reader(name).path, "--data", data, "--out", tmp_path / out, *options)
        return tmp_path / out

    return make


def test_a_repeated_run_passes_with_no_allowance(ran, check):
    first, second = ran("first"), ran("second", "--batch-size", 1)
    assert "Passed all 4 checks" in check(second, first, "--max-f1-drop", 0, "--max-changed", 0).out
    assert "Passed" in check("latest", first).out


def test_a_fall_in_one_set_fails_whatever_the_others_gain(scored, check):
    sets = {"Mine": numbered(200), "Other": numbered(50, "o")}
    baseline = scored({f"o{n}": "wrong" for n in range(50)}, **sets)
    check(scored({"q7": "wrong"}, **sets), baseline)  # exactly 0.5
    worse = scored({"q7": "wrong", "q9": "word9 and more"}, **sets)
    out = check(worse, baseline, code=1).out
    assert "FAILED Mine, f1: F1 went from 100.00 to 99.25" in out
    assert "FAILED Other" not in out
    assert out.index("Which is word 7?") < out.index("Which is word 9?")
    check(worse, baseline, "--max-f1-drop", 0.75)


@pytest.mark.parametrize("seed", range(3))
def test_the_limits_turn_at_the_counted_share(scored, check, seed):
    draw = random.Random(seed)
    before, after = ({f"q{n}": draw.choice(["wrong", "false"]) for n in draw.sample(range(50), k)} for k in (5, 15))
    baseline, run = (scored(answers, Mine=numbered(50)) for answers in (before, after))
    changed = 2 * sum(before.get(key) != after.get(key) for key in before | after)
    check(run, baseline, "--max-f1-drop", 20, "--max-changed", changed)
    check(run, baseline, "--max-f1-drop", 19.99, code=1)
    assert "FAILED Mine, answers" in check(run, baseline, "--max-f1-drop", 20, "--max-changed", changed - 1, code=1).out


def test_a_set_or_question_on_one_side_fails_unless_common_ones_are_asked_for(scored, check):
    whole = scored(Mine=numbered(20), Other=numbered(5, "o"))
    for part, named in (
        (scored(Mine=numbered(20)), "Other, questions: questions missing from the run: 5 (o0, o1, o2, ...)"),
        (scored(Mine=numbered(19), Other=numbered(5, "o")), "Mine, questions: questions missing from the run: 1 (q19)"),
    ):
        assert named in check(part, whole, code=1).out
        assert "not in the baseline" in check(whole, part, code=1).out
        check(part, whole, "--common-questions", code=int("Other" in named))  # a fifth of the questions
        check(whole, part, "--common-questions")


def test_a_lost_prediction_is_missing_and_still_scores_0(scored, check):
    run, baseline = scored({"q3": None}), scored()
    assert "missing from the run: 1 (q3)" in check(run, baseline, code=1).out
    check(run, baseline, "--common-questions", "--max-f1-drop", 0.4, code=1)


@pytest.mark.parametrize("change", [{"text": "Which?"}, {"context": "word0 it is."}, {"answers": ("word0", "it")}])
def test_changed_data_fails_even_on_common_questions(scored, check, change):
    first, *rest = numbered(200)
    run = scored(Mine=[replace(first, **change), *rest])
    assert "gold answers differ: 1 (q0)" in check(run, scored(), "--common-questions", code=1).out


def test_the_order_of_the_data_does_not_matter(scored, check):
    assert "Passed" in check(scored(Mine=numbered(200)[::-1]), scored(), "--max-changed", 0).out


def test_nothing_to_compare_is_never_a_pass(scored, check):
    for options in ([], ["--common-questions"]):
        assert "share no question" in check(scored(Mine=numbered(5, "x")), scored(), *options, code=2).err
    no_gold = [replace(question, answers=()) for question in numbered(5)]
    run, baseline = scored({"q1": "new"}, Mine=no_gold), scored(Mine=no_gold)
    assert "no gold answers" in check(run, baseline, code=2).err
    check(run, baseline, "--max-changed", 0, code=1)


def test_an_untrained_reader_never_passes_and_is_no_baseline(ran, qaeval, tmp_path):
    first, trained = ran("first", name="preset:bart_e_ext"), ran("trained")
    assert "is untrained" in qaeval("check", first, "--baseline", trained, "--max-f1-drop", 100, code=1).out
    assert "is untrained, so it guards nothing" in qaeval("check", trained, "--baseline", first, code=2).err
    assert "is untrained" in qaeval("check", first, "--save-baseline", tmp_path / "new.json", code=2).err
    assert not (tmp_path / "new.json").exists()


def test_other_models_and_settings_are_compared_and_listed(ran, check):
    out = check(ran("second", "--length", 256, name="roberta"), ran("first"), "--max-f1-drop", 100).out
    listed = {row[0]: row[1:] for row in map(str.split, out.partition("\n\n")[0].splitlines())}
    assert (listed["reader"], listed["length"]) == (["bert", "roberta"], ["512", "256"])
    assert "weights" in listed
    assert "backend" not in listed


def test_speed_is_compared_only_for_the_same_work_on_the_same_hardware(ran, scored, check):
    run, baseline = ran("second", "--fresh"), ran("first", "--fresh")

    def rewrite(folder, **changes):
        results = json.loads((folder / "results.json").read_text())
        tiny.edit_json(folder / "results.json", sets={"Mine": results["sets"]["Mine"] | changes})
        return results

    rewrite(baseline, seconds=10.0)
    results = rewrite(run, seconds=13.0)
    check(run, baseline)
    check(run, baseline, "--max-slowdown", 1.31)
    assert "1.30 times the baseline's time" in check(run, baseline, "--max-slowdown", 1.29, code=1).out
    fewer = ran("fewer", "--limit", 5)
    assert "the same questions" in check(fewer, baseline, "--max-slowdown", 9, "--common-questions", code=2).err
    rewrite(run, computed=3)  # as after a resume
    assert "the same questions" in check(run, baseline, "--max-slowdown", 9, code=2).err
    tiny.edit_json(run / "results.json", hardware=results["hardware"] | {"cpu": "Another"})
    assert "their cpu differs" in check(run, baseline, "--max-slowdown", 9, code=2).err
    assert "have no speed" in check(scored(), scored(), "--max-slowdown", 9, code=2).err


def test_a_baseline_has_a_line_a_question_and_none_of_the_text(scored, qaeval, tmp_path):
    path = tmp_path / "new" / "baseline.json"
    qaeval("check", scored(), "--save-baseline", path)
    text = path.read_text()
    assert "word" not in text
    assert len(json.loads(text)["sets"]["Mine"]["questions"]) == 200 > len(text.splitlines()) - 20


def test_reports_keep_users_text_as_text(scored, check, tmp_path):
    odd = "<b>a</b> | *b* [c](d) `e` &amp; \\ ]]>"
    questions = [Question("<q>", f"{odd}\x1b\x00\n?", "It is so.", ("so",)), *numbered(3)]
    run, baseline = scored({"<q>": odd}, Mine=questions), scored(Mine=questions)
    out = check(run, baseline, "--junit", tmp_path / "j.xml", "--markdown", tmp_path / "m.md", code=1).out
    assert odd in out
    assert "\x1b" not in out
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "2")
    assert odd in suite.find("testcase[@classname='Mine'][@name='f1']/failure").text
    tokens = MarkdownIt().enable("table").parse((tmp_path / "m.md").read_text())
    pieces = [piece for token in tokens for piece in token.children or ()]
    assert {piece.type for piece in pieces} == {"text"}
    assert odd in [piece.content for piece in pieces]


def test_what_is_no_finished_run_or_baseline_is_named(scored, qaeval, tmp_path):
    def refused(*arguments):
        return qaeval("check", *arguments, code=2).err

    assert "no latest" in refused("latest", "--min-f1", 1)
    run, notes = scored(), tmp_path / "notes.json"
    notes.write_text('{"mine": 1}')
    assert "Give either" in refused(run)
    assert "Give either" in refused(run, "--baseline", run, "--save-baseline", notes)
    assert "checks nothing" in refused(run, "--save-baseline", notes, "--max-changed", 1)
    assert "out of range" in refused(run, "--baseline", run, "--max-f1-drop", "nan")
    assert "no slowdown" in refused(run, "--baseline", run, "--max-slowdown", 0.2)
    assert "does not exist" in refused(run, "--baseline", tmp_path / "none.json")
    assert "not a baseline" in refused(run, "--baseline", notes)
    assert "is no baseline" in refused(run, "--save-baseline", notes)
    assert "no report can go there" in refused(run, "--baseline", notes, "--junit", notes)
    assert notes.read_text() == '{"mine": 1}'
    assert "not a run folder" in refused(tmp_path / "none", "--baseline", run)
    assert f"Give one of {run}" in refused(run.parent, "--baseline", run)
    cut = shutil.copytree(run, tmp_path / "cut")
    (cut / "records.jsonl").write_bytes(b"".join((run / "records.jsonl").read_bytes().splitlines(True)[:-1]))
    assert "each question" in refused(cut, "--baseline", run, "--common-questions")
    (cut / "results.json").unlink()
    assert "not finished" in refused(cut, "--baseline", run)


def test_a_renamed_set_is_paired_by_its_questions(scored, check):
    baseline = scored(kb=numbered(200), Other=numbered(5, "o"))
    out = check(scored(kb_v2=numbered(200), Other=numbered(5, "o")), baseline).out
    assert "The set kb_v2 holds questions of the baseline's kb, so they are paired." in out
    worse = check(scored({"q1": "no", "q2": "no"}, kb_v2=numbered(201), Other=numbered(5, "o")), baseline, code=1).out
    assert "FAILED kb_v2, f1: F1 went from 100.00 to 99.00" in worse
    assert "not in the baseline: 1 (q200)" in worse


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["latest", "--baseline", "absent.json"], "does not exist"),
        (["nowhere", "--baseline", "latest"], "not a run folder"),
        (["latest", "--baseline", "latest", "--max-f1-drop", "-1"], "out of range"),
        (["latest", "--baseline", "latest", "--max-f1-drop", "some"], "Invalid value for '--max-f1-drop'"),
        (["latest", "--baseline", "latest", "--max-drop", "1"], "No such option"),
        (["latest"], "Give either"),
    ],
)
def test_an_error_replaces_the_reports_of_an_earlier_pass(scored, qaeval, tmp_path, words, message):
    run, reports = scored(), ("--junit", tmp_path / "j.xml", f"--markdown={tmp_path / 'm.md'}")
    qaeval("check", run, "--baseline", scored(), *reports)
    assert "Passed" in (tmp_path / "m.md").read_text()
    qaeval("check", *words, *reports, code=2)
    suite, markdown = ElementTree.parse(tmp_path / "j.xml").find("testsuite"), (tmp_path / "m.md").read_text()
    assert (suite.get("errors"), message in suite.find("testcase/error").text) == ("1", True)
    assert (message in markdown, "Passed" in markdown) == (True, False)


def test_a_baseline_that_is_nested_too_deeply_is_refused(scored, qaeval, tmp_path):
    run = scored()
    for depth in (3, 900, 2000):
        (tmp_path / "b.json").write_text(
            '{"hardware": {}, "sets": {}, "facts": {"a":' + "[" * depth + "]" * depth + "}}"
        )
        assert "not a baseline" in qaeval("check", run, "--baseline", tmp_path / "b.json", code=2).err
