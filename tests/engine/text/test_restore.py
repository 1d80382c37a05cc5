"""`--restore-text`, with T5's real tokenizer."""

import pytest
from huggingface_hub import hf_hub_download

from qaeval.engine.text.restore import restore_text
from qaeval.engine.text.tokenizer import Tokenizer
from support import tiny
from support.data import read_records

T5 = "google-t5/t5-small"


@pytest.fixture(scope="module")
def text():
    with open(hf_hub_download(T5, "tokenizer.json"), encoding="utf-8") as file:  # noqa: PTH123
        return Tokenizer(file.read())


@pytest.mark.parametrize(
    ("written", "context", "expected"),
    [
        ("Katyń Museum", "See the Katyń Museum today.", "Katyń Museum"),
        ("Katy Museum", "See the Katyń Museum today.", "Katyń Museum"),
        ("So Paulo", "In (São Paulo), yes.", "São Paulo"),
        ("So Paulo", "In Sa\u0303o Paulo, yes.", "Sa\u0303o Paulo"),
        ("Łódź", "Born in Łódź, Poland.", "Łódź"),
        ("ód", "Born in Łódź, Poland.", "Łódź"),
        ("α particle", "An α particle, or a particle.", "α particle"),
        ("北京", "It is called 北京 there.", "北京"),
        ("10 km2", "It covers 10 km².", "10 km²"),
        ("São", "So it was São.", "São"),
        # These stay as they are:
        ("So", "So it was São.", "So"),
        ("particle", "An α particle.", "particle"),
        ("北京", "Either 北京 or 上海.", ""),
        ("Katy", "The Katyńska road.", "Katy"),
        ("1990", "于1990年成立", "1990"),
        ("1, 000", "São has 1,000.", "1, 000"),
        ("Rio", "In São Paulo.", "Rio"),
        ("", "In São Paulo.", ""),
    ],
)
def test_only_what_the_tokenizer_loses_is_put_back(text, written, context, expected):
    assert restore_text(text.ids([written])[0], context, text) == expected


def test_a_tokenizer_that_loses_nothing_changes_nothing():
    text = Tokenizer(tiny.tokenizer_for("bart").backend_tokenizer.to_str())
    assert restore_text(text.ids(["So Paulo"])[0], "In São Paulo.", text) == "So Paulo"


@pytest.mark.slow
def test_it_is_off_by_default_recorded_and_gains_on_accented_answers(qaeval, shared_exports, tmp_path):
    options = "--checkpoint", T5, "--data", "sample", "--sets", "SampleAccents", "--json"
    plain, restored = (
        qaeval("run", *options, "--out", tmp_path / o, *more).json for o, *more in (["a"], ["b", "--restore-text"])
    )
    assert (plain["settings"]["restore_text"], restored["settings"]["restore_text"]) == (False, True)
    assert restored["sets"]["SampleAccents"]["f1"] > plain["sets"]["SampleAccents"]["f1"] + 5
    assert all(
        b["f1"] >= a["f1"] for a, b in zip(read_records(tmp_path / "a"), read_records(tmp_path / "b"), strict=True)
    )
    assert "another job" in qaeval("run", *options, "--out", tmp_path / "a", "--restore-text", code=2).err
