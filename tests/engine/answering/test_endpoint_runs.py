"""An endpoint in a run: what is sent, what it costs, and that no paid answer is lost."""

import csv
import itertools
import json
import re
import shlex
import signal
import threading
import time

import pytest

import qaeval
from qaeval.engine.answering.endpoint import Endpoint
from qaeval.engine.text.template import ABSTAINING_TEMPLATE, PROMPT_TEMPLATE
from qaeval.engine.utils.errors import InputError, RunError
from support.chat_server import HANG, asked, completion, error, questions, right, text_of
from support.data import ROOT, read_records
from support.processes import start


@pytest.fixture
def data(tmp_path):
    (path := tmp_path / "parcels.jsonl").write_text("".join(json.dumps(row) + "\n" for row in questions(60)))
    return path


def test_a_command_gives_scores_tokens_and_cost(serve, qaeval_command, data, tmp_path, monkeypatch):
    server, notes = serve(lambda request: right(request, usage=(100 + asked(request), 3))), []
    monkeypatch.setattr("qaeval.engine.utils.progress.Bar.note", lambda _, text: notes.append(text))
    options = "--price", "1000,5000", "--extra-body", '{"seed": 7}', "--out", tmp_path / "run"
    results = qaeval_command("run", "--reader", server.reader, "--data", data, *options, "--json").json
    (entry,), records = results["sets"].values(), read_records(tmp_path / "run")
    assert [(r["prediction"], r["input_tokens"]) for r in records] == [(f"Dock {n}", 100 + n) for n in range(60)]
    assert (entry["em"], entry["input_tokens"], entry["output_tokens"]) == (100, 7770, 180)
    assert entry["cost"] == pytest.approx(7.77 + 0.9) and notes[-1] == "8.6700 spent"
    assert (results["reader"], results["endpoint"], results["batch_size"]) == ("tiny:1b", server.reader, 8)
    message = {"role": "user", "content": PROMPT_TEMPLATE.format(**questions(60)[0])}
    body = {"model": "tiny:1b", "messages": [message], "max_tokens": 128, "temperature": 0, "stream": False, "seed": 7}
    assert body in [request.body for request in server.requests]


def test_the_prompt_says_how_to_abstain_where_the_data_needs_it(serve):
    rows, server = questions(2), serve(lambda request: completion("unanswerable") if asked(request) else right(request))
    rows[1]["answer"] = "N/A"
    run = qaeval.evaluate(server.reader, rows)
    assert run.em == 100 and run.results["prompt"]["template"] == ABSTAINING_TEMPLATE


def test_requests_go_side_by_side_and_by_context(serve):
    together, waiting, most = threading.Barrier(4, timeout=30), set(), []

    def respond(request):
        waiting.add(request.number)
        most.append(len(waiting))
        together.wait()
        waiting.remove(request.number)
        return right(request)

    assert qaeval.evaluate(serve(respond).reader, questions(12), concurrency=4).em == 100 and max(most) == 4
    server = serve()
    qaeval.evaluate(server.reader, questions(9), concurrency=1)
    assert list(map(asked, server.requests)) == [0, 3, 6, 1, 4, 7, 2, 5, 8]


def test_answers_outlive_a_command_only_under_a_version(serve):
    server, counts = serve(), []
    changes = [{"version": "2"}, {"template": "{context} {question}"}, {"extra_body": {"seed": 1}}]
    for options in [{}, {}, *({"version": "1"} | more for more in [{}, {"concurrency": 2, "price": (1, 1)}, *changes])]:
        server.requests.clear()
        qaeval.evaluate(server.reader, questions(3), **options)
        counts.append(len(server.requests))
    assert counts == [3, 3, 3, 0, 3, 3, 3]


def test_a_failure_keeps_the_answers_in_flight_and_those_of_earlier_readers(serve):
    failed, first = threading.Event(), serve()

    def respond(request):
        if asked(request) == 0 and not failed.is_set():
            while len(second.requests) < 4:
                time.sleep(0.01)
            threading.Timer(0.3, failed.set).start()
            return error(429, "Pay", code="insufficient_quota")
        failed.wait()
        return right(request)

    second = serve(respond)
    readers = [first.reader, Endpoint(second.url, "other", concurrency=4)]
    with pytest.raises(RunError, match="quota"):
        qaeval.evaluate(readers, questions(12))
    assert [run.em for run in qaeval.evaluate(readers, questions(12))] == [100, 100]
    assert (len(first.requests), len(second.requests)) == (12, 13)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_repeats_only_the_requests_in_flight(serve, qaeval_command, data, how):
    """The first request hangs, so the answers after it cannot be in the run's records yet."""
    halfway = threading.Event()

    def respond(request):
        if request.number == 30:
            halfway.set()
        return HANG if request.number in (0, *range(30, 33)) and process.poll() is None else right(request)

    server = serve(respond)
    command = "run", "--reader", server.reader, "--data", data, "--concurrency", 4, "--json"
    with start(*command) as process:
        try:
            assert halfway.wait(120)
            process.send_signal(how)
            assert "Traceback" not in process.communicate(timeout=60)[1]  # it does not wait for the hung ones
        finally:
            process.kill()
    server.respond = right
    (entry,) = qaeval_command(*command).json["sets"].values()
    assert entry["em"] == 100 and entry["input_tokens"] == 600 and 60 < len(server.requests) <= 60 + 4


def test_options_reach_the_readers_that_have_them(serve, reader):
    server, rows = serve(), questions(2)
    readers = [reader("bert").path, server.reader, lambda pairs: ["Dock 0"] * len(pairs)]
    assert [run.em for run in qaeval.evaluate(readers, rows, concurrency=2)][1:] == [100, 50]
    assert len(qaeval.evaluate(readers[:2], rows, length=[256, 384], precision="fp32")) == 3
    for given, options, message in [
        (server.reader, {"precision": "int8"}, "An endpoint has no such setting, so `precision`"),
        (server.reader, {"length": 512}, "An endpoint has no such setting, so `length`"),
        (server.reader, {"template": "{question} [SEP] {context}"}, "reads one text"),
        (server.reader, {"concurrency": 0}, "out of range"),
        (server.reader, {"price": "3"}, "not two prices"),
        (server.reader, {"price": (1, -1)}, "not two prices"),
        (server.reader, {"extra_body": "[]"}, "must be a JSON object"),
        (server.reader, {"extra_body": {"max_tokens": 5}}, "Give `max_answer_tokens`"),
        (readers[0], {"concurrency": 2}, "is for a reader that is an endpoint"),
    ]:
        with pytest.raises(InputError, match=message):
            qaeval.evaluate(given, rows, **options)


def test_a_plan_gives_each_endpoint_its_own_options_and_resumes(serve, reader, data, tmp_path, monkeypatch):
    monkeypatch.setenv("ONE_KEY", "for-one")
    one, two = serve(), serve(lambda _: error(402, "Pay"))
    (plan := tmp_path / "plan.toml").write_text(f"""
        run = {{ data = "{data.name}", limit = 4, length = [256, 384], concurrency = 2, prompts = "prompts.toml" }}
        [[readers]]
        reader = "{one.reader}"
        run = {{ api-key-env = "ONE_KEY", price = [1, 2] }}
        [[readers]]
        reader = "{two.reader}"
        name = "second"
        run.prompts.own.system = "Mine."
        [[readers]]
        reader = "{reader("bert").path}"
    """)
    (tmp_path / "prompts.toml").write_text('[plain]\n[terse]\nsystem = "Be brief."')
    assert "tiny:1b" in str(qaeval.study(plan, dry_run=True)) and not one.requests
    assert "quota" in qaeval.study(plan).failures[0]
    two.respond = right
    study = qaeval.study(plan)
    names = [run.results["reader"] for run in study.runs]
    assert not study.failures and names == ["tiny:1b/plain", "tiny:1b/terse", "second/own", "bert", "bert"]
    assert [run.results["price"] for run in study.runs[1:3]] == [[1, 2], None] and len(one.requests) == 8
    assert [server.requests[-1].headers.get("authorization") for server in (one, two)] == ["Bearer for-one", None]
    qaeval.study(plan)
    assert len(one.requests) == 16


def test_an_endpoint_judges(serve, tmp_path):
    replies = itertools.cycle([completion("<think>No?</think>Yes"), completion("No."), completion(None, refusal="No")])
    judge, rows = serve(lambda _: next(replies)), questions(4)

    def judged(out, **options):
        answers = ["Dock 0", "north", "south", "west"]
        options |= {"judge": judge.reader, "judge_concurrency": 1, "out": tmp_path / out}
        return qaeval.evaluate(lambda _: answers, rows, name="mine", **options)

    run = judged("a")
    assert run.records["judged_by"].to_pylist() == ["rules", "judge", "judge", "rules"] and run.correct == 50
    assert run.results["judge"] == judge.reader and "It gave none on 1 answers" in str(run)
    for out, options, total in [("b", {}, 6), ("c", {"judge_version": "1"}, 9), ("d", {"judge_version": "1"}, 9)]:
        assert judged(out, **options).correct == 50 and len(judge.requests) == total


def test_every_command_takes_an_endpoints_run_and_judge(serve, qaeval_command, data, tmp_path):
    wrong, judge = serve(lambda _: completion("By the water")), serve(lambda _: completion("Yes"))
    for name, server in (("good", serve()), ("bad", wrong)):
        qaeval_command("run", "--reader", server.reader, "--data", data, "--limit", 12, "--out", tmp_path / name)
    good, bad, baseline = tmp_path / "good", tmp_path / "bad", ("--baseline", tmp_path / "baseline.json")
    assert wrong.url in qaeval_command("compare", good, bad).out
    qaeval_command("check", good, "--save-baseline", baseline[1])
    qaeval_command("check", good, *baseline, "--max-slowdown", 10)
    qaeval_command("check", bad, *baseline, code=1)
    scored = qaeval_command(
        "score", "--predictions", bad, "--data", data, "--limit", 12, "--judge", judge.reader, "--json"
    )
    assert [(entry["correct"], entry["em"]) for entry in scored.json["sets"].values()] == [(100, 0)]


@pytest.mark.slow
def test_the_guide_runs_from_top_to_bottom(serve, shared_exports, qaeval_command, tmp_path, monkeypatch):
    """The mock knows the answers, and gives them only after examples."""
    with (ROOT / "docs/questions.csv").open(encoding="utf-8") as file:
        gold = {row["question"]: row["answers"].split("|")[0] or "unanswerable" for row in csv.DictReader(file)}

    def respond(request):
        question = re.findall("Question: (.*)", text_of(request))[-1]
        return completion(gold[question] if len(request.body["messages"]) > 2 else "Who knows")

    guide = (ROOT / "docs/guides/endpoints.md").read_text().replace("http://localhost:11434/v1", serve(respond).url)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", guide, re.DOTALL):
        if language == "sh":
            printed = qaeval_command(*shlex.split(block.replace("\\\n", " "))[1:]).out
        else:
            (tmp_path / {"toml": "prompts.toml", "csv": "examples.csv"}[language]).write_text(block)
    assert "Choose qwen3:8b/with-examples" in printed and (tmp_path / "choice/report.html").exists()
