import csv

import pandas
import pytest

from qaeval.engine.data.labels import Label, read_labels
from qaeval.engine.utils.errors import InputError

TEXTS = ["=1+1", "-5", "@home", "+33", "'=x", "'tis", " padded ", 'a "b", c', "one\r\ntwo\nthree\r", "", "Łódź", "007"]


def test_predictions_come_back_exactly_from_the_table_that_the_report_saves(tmp_path):
    with (path := tmp_path / "labels.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["set", "id", "prediction", "correct", "audit"])
        for number, text in enumerate(TEXTS):
            writer.writerow(["s", number, "'" * text.lstrip("'").startswith(tuple("=+-@")) + text, "yes", ""])
    assert read_labels(path) == [Label("s", str(number), text, True, False) for number, text in enumerate(TEXTS)]


@pytest.mark.parametrize("form", [list, pandas.DataFrame])
def test_a_row_with_no_verdict_is_no_label_and_a_repeated_one_counts_once(form):
    rows = [(1, "a", True, 0), (1, "a", "1", "Y"), (2, None, "FALSCH", None), (3, "c", None, True)]
    given = form([dict(zip(("id", "prediction", "correct", "audit"), row, strict=True)) for row in rows])
    assert read_labels(given) == [Label(None, "1", "a", True, True), Label(None, "2", "", False, False)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,prediction,correct\n1,a,yes\n1,a,no\n", "line 3: .* both correct and wrong"),
        ("id,prediction,correct\n1,a,maybe\n", "line 2: the verdict is 'maybe'"),
        ("id,prediction,correct\n,a,yes\n", "the id is missing"),
        ("id,prediction\n1,a\n", "found no correct among"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, text, message):
    (path := tmp_path / "labels.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_labels(path)
