"""Predictions in the forms that other tools write."""

import json

import pandas
import pytest

from qaeval.engine.data.predictions import Predictions
from qaeval.engine.utils.errors import InputError
from support.forms import delimited, grid, lines, parquet, workbook

TEXTS = {"k": "sturdy, São", "7": "1999", "blank": ""}
ROWS = [{"id": key, "prediction_text": text, "no_answer_probability": 0.0} for key, text in TEXTS.items()]
GRID = [["Question ID", "Prediction"], *map(list, TEXTS.items())]
FORMS = {
    "object": json.dumps(TEXTS, indent=1),
    "repeated alike": json.dumps(TEXTS)[:-1] + ', "7": "1999"}',
    "list": json.dumps(ROWS),
    "under a key": json.dumps({"model": "mine", "predictions": ROWS}),
    "lines": lines(ROWS).replace('"7"', "7").replace('"1999"', "1999"),
    "by column": pandas.DataFrame(ROWS).to_json(),
    "csv": delimited(GRID),
    "tsv": delimited(GRID, delimiter="\t").encode("utf-16"),
    "xlsx": workbook(GRID),
    "parquet": parquet(ROWS),
}


def read(tmp_path, content):
    (tmp_path / "p").write_bytes(content.encode() if isinstance(content, str) else content)
    return Predictions.of(tmp_path / "p").texts


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_file_gives_the_same_predictions(tmp_path, form):
    assert read(tmp_path, FORMS[form]) == TEXTS


def test_so_does_every_form_in_memory():
    assert [Predictions.of(given).texts for given in (TEXTS, ROWS, pandas.DataFrame(ROWS))] == [TEXTS] * 3
    assert Predictions.of(ROWS[0]).texts == {"k": "sturdy, São"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"1": "Ann", "1": "Bob"}', "the key '1' stands twice"),
        ("id,prediction\n1,Ann\n1,Bob\n", "line 3: the id 1 has two different predictions"),
        ('[{"id": "1", "prediction": null}]', "the prediction is missing"),
        ('[{"id": "1", "prediction": ["Ann"]}]', "is a list, not text"),
        ("key,guess\n1,Ann\n", "found no id and prediction among 'key', 'guess'"),
        ('{"1": "\\ud800"}', "half a surrogate pair"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("rows", "code", "message"),
    [([], 2, "found no prediction"), ([["007", ""], ["b", " "]], 0, "every prediction is blank")],
)
def test_a_table_that_was_never_filled_in_is_named(qaeval, tmp_path, rows, code, message):
    (tmp_path / "data.csv").write_text(delimited(grid()))
    (tmp_path / "p.csv").write_text(delimited([["id", "prediction"], *rows]))
    assert (
        message in qaeval("score", "--data", tmp_path / "data.csv", "--predictions", tmp_path / "p.csv", code=code).err
    )
