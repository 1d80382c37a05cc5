"""What ships answers as it was measured."""

import pytest

import qaeval
from qaeval.engine import Reader
from support.data import mixed_questions, pairs
from support.forms import flat


def test_an_export_keeps_its_threshold_and_length(checkpoint, reader, qaeval_command, tmp_path):
    questions, settings = mixed_questions(), {"length": 200, "overlap": 32}
    scores = qaeval.evaluate(reader("bert").path, flat(questions), **settings).records["no_answer_score"].to_pylist()
    settings["no_answer_threshold"] = sum(sorted(scores)[7:9]) / 2
    measured = qaeval.evaluate(reader("bert").path, flat(questions), **settings).records["prediction"].to_pylist()
    assert measured.count("") == 8
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    qaeval_command("export", "--checkpoint", checkpoint("bert"), "--slim", "--out", tmp_path / "slim", *flags)
    for folder in (tmp_path / "slim", qaeval.export_reader(checkpoint("bert"), tmp_path / "full", **settings)):
        assert [answer.text for answer in Reader.load(folder).answer_batch(pairs(questions))] == measured
        run = qaeval.evaluate(folder, flat(questions))
        assert (run.records["prediction"].to_pylist(), run.results["length"]) == (measured, 200)
        assert all(a.text for a in Reader.load(folder, no_answer_threshold=1000).answer_batch(pairs(questions)))
    with pytest.raises(qaeval.InputError, match="cannot overlap"):
        qaeval.export_reader(checkpoint("bert"), tmp_path / "none", length=64)
