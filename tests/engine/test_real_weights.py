"""Public checkpoints, on the bundled sample and, in the slow tests, on real data."""

import subprocess
import sys
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from benchmarks.plain import plain_reader
from qaeval.engine import Reader
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from support.data import pairs, real_file, sample_questions, write_mrqa
from support.readers import slow_except

DISTILBERT, T5, FLAN = "distilbert/distilbert-base-cased-distilled-squad", "google-t5/t5-small", "google/flan-t5-small"


def reference(name):
    """As by default in qaeval, T5 reads the whole context."""
    return plain_reader(name, True, length=1 << 20) if "t5" in name else plain_reader(name, False)


@pytest.mark.parametrize("name", slow_except([DISTILBERT, T5, FLAN], DISTILBERT, T5))
def test_answers_equal_plain_transformers_on_the_sample(public, name):
    questions = pairs(sample_questions("short")[::8] + sample_questions("accents")[::8])
    found = Reader.load(public(name)).answer_batch(questions)
    assert [answer.text for answer in found] == reference(name).answer(questions)
    alone = Reader.load(public(name), batch_size=1)
    assert [alone.answer(*question) for question in questions[:3]] == found[:3]


@pytest.mark.slow
@pytest.mark.parametrize("name", [DISTILBERT, T5, FLAN])
def test_the_answer_to_a_long_context_equals_plain_transformers(public, name):
    questions = pairs(sample_questions("long")[:1])
    found = Reader.load(public(name)).answer_batch(questions)
    assert [answer.text for answer in found] == reference(name).answer(questions)


def test_an_extractive_reader_returns_the_characters_that_t5_cannot_write(public):
    pair = "Which city is the largest in Brazil?", "The largest city in Brazil is São Paulo, in the south-east."
    assert Reader.load(public(DISTILBERT)).answer(*pair).text == "São Paulo"
    assert Reader.load(public(T5)).answer(*pair).text == "So Paulo"


def test_t5_finds_an_answer_at_token_900_only_at_full_length(public):
    context = " ".join(sample_questions("long")[0].context.split()[:720]) + " The secret password is pineapple."
    short, full = (
        Reader.load(public(T5), length=n).answer("What is the secret password?", context) for n in (512, "full")
    )
    assert (full.text, full.truncated, full.tokens > 900) == ("pineapple", False, True)
    assert (short.text != "pineapple", short.truncated, short.tokens) == (True, True, 512)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["deepset/roberta-base-squad2", T5, FLAN])
def test_answers_equal_plain_transformers_on_real_data(public, name):
    paths = [real_file(f"{set_name}.*jsonl*") for set_name in ("SQuAD", "NewsQA", "DuoRC")]
    questions = pairs(q for s in load_data(DataRequest(paths, sample=100)).sets for q in s.questions())
    found = [answer.text for answer in Reader.load(public(name)).answer_batch(questions)]
    expected = reference(name).answer(questions, batch_size=1)
    differing = [pair for pair in zip(found, expected, strict=True) if pair[0] != pair[1]]
    print(f"{name}: {len(questions) - len(differing)} of {len(questions)} answers are equal", differing)
    assert len(differing) <= 3


@pytest.mark.slow
def test_distilbert_gets_its_published_f1(public, qaeval):
    results = qaeval("run", "--reader", public(DISTILBERT), "--data", real_file("squad-dev-v1.1.json*"), "--json").json
    (entry,) = results["sets"].values()
    print(f"EM {entry['em']:.3f}, F1 {entry['f1']:.3f}")
    assert (entry["questions"], entry["f1"]) == (10_570, pytest.approx(87.00, abs=0.05))


def peak_memory(*arguments):
    """Of one qaeval command, in bytes. Linux's own counter starts anew at exec, which getrusage's does not."""
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    command = [sys.executable, "-c", f"{report}; from qaeval.cli import main; main()", *map(str, arguments)]
    return peak_in(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def peak_in(status):
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), [(DISTILBERT, 100), (T5, 1000)])
def test_peak_memory_follows_the_weights_and_not_the_questions(public, tmp_path, name, count):
    """T5 takes some hundreds of questions to fill its decoder's batches, and to touch all of its mapped weights."""
    (squad,) = load_data(DataRequest([real_file("SQuAD.jsonl*")], sample=10 * count)).sets
    data = write_mrqa(tmp_path / "data.jsonl", [*sample_questions("long")[:2], *squad.questions()])
    # A close call would open fp32's graphs as well, which more questions only make likelier.
    command = "run", "--reader", public(name), "--data", data, "--no-recheck", "--limit"
    peak_memory(*command, 1)  # it derives the graphs
    few, many = peak_memory(*command, count), peak_memory(*command, 10 * count)
    weights = (public(name) / "model.safetensors").stat().st_size
    print(f"{name}: weights {weights / 1e6:.0f} MB, peak {few / 1e6:.0f} MB, and {many / 1e6:.0f} MB with ten times")
    assert many < min(2 * weights + 1e9, 1.2 * few)


@pytest.mark.slow
def test_the_official_training_data_would_fit_in_8_gb(tmp_path):
    """Up to the third update, by when every question has been tokenized and indexed."""
    (squad,) = load_data(DataRequest([real_file("SQuAD.jsonl*")])).sets
    questions, peaks = list(squad.questions()), []
    for copies in (1, 10):
        more = [replace(q, id=f"{q.id}-{n}", context=f"{q.context} {n}") for n in range(copies) for q in questions]
        data, out = write_mrqa(tmp_path / f"{copies}.jsonl", more, split="train"), tmp_path / f"out-{copies}"
        options = ["--from", DISTILBERT, "--name", "mine", "--data", data, "--batch-size", "1", "--out", out]
        with subprocess.Popen([sys.executable, "-m", "qaeval.cli", "train", *options]) as training:
            while not (out / "metrics.csv").exists() or len((out / "metrics.csv").read_text().splitlines()) < 4:
                assert training.poll() is None
                time.sleep(0.2)
            peaks.append(peak_in(Path(f"/proc/{training.pid}/status").read_text()))
            training.kill()
    print(f"{len(questions):,} questions: peak {peaks[0] / 1e6:.0f} MB, and {peaks[1] / 1e6:.0f} MB with ten times")
    assert peaks[0] + (peaks[1] - peaks[0]) * 516_819 / (9 * len(questions)) < 8e9
