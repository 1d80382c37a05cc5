"""Whatever is guessed or left out in reading is named. All inputs here are model-written."""

import gzip
import json

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.data.text_files import read_text
from qaeval.engine.utils.errors import InputError
from support.forms import HEADER, delimited, grid, lines, parquet, workbook


@pytest.fixture
def read(tmp_path, caplog):
    """The questions of a file, and the warnings about it."""

    def call(content, **options):
        caplog.clear()
        (tmp_path / "mine").write_bytes(content.encode() if isinstance(content, str) else content)
        questions = [
            q for source in load_data(DataRequest([tmp_path / "mine"], **options)).sets for q in source.questions()
        ]
        return questions, [record.getMessage() for record in caplog.records]

    return call


def one_answer(cell, name="answers"):
    return delimited([["question", "context", name], ["Who?", "Ann Lee.", cell]])


@pytest.mark.parametrize(
    ("header", "notice", "settled"),
    [
        (
            "question,context,answer,ground_truth",
            "'answer' is taken as the answer, and not 'ground_truth'",
            "answer=answer",
        ),
        ("question,document,text,answer", "'document' is taken as the context, and not 'text'", "context=text"),
        ("q,context,x,answer", "'q' is taken as the question.", "question=q"),
        ("question,context,qid,id", "'qid' is taken as the id, and not 'id'", "id=id"),
    ],
)
def test_a_guessed_column_is_named_once_with_the_others(read, header, notice, settled):
    rows = [header.split(","), list("abcd"), list("efgh")]
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    for content in (delimited(rows), workbook(rows), lines(records), parquet(records)):
        (said,) = (text for text in read(content)[1] if "no gold" not in text)
        assert notice in said
        assert "--columns" in said
        assert not [text for text in read(content, columns=settled)[1] if "no gold" not in text]


def test_an_error_lists_all_columns_or_how_many_more(read):
    for count, end in ((12, "'x11', 'review'"), (100, "'x58' and 42 more")):
        with pytest.raises(InputError, match=end):
            read(delimited([["question", *(f"x{n}" for n in range(count)), "review"], ["a"] * (count + 2)]))


@pytest.mark.parametrize(("encoding", "answer"), [("cp1251", "Москве"), ("shift_jis", "東京"), ("cp1250", "Łódź")])
def test_a_legacy_encoding_is_given_or_its_guess_is_named(read, encoding, answer):
    content = one_answer(answer).encode(encoding)
    questions, said = read(content, encoding=encoding, language="ja")
    assert (questions[0].answers, said) == ((answer,), [])
    try:
        (said,) = read(content)[1]
    except InputError as error:
        said = str(error)
    assert "--encoding" in said


def test_one_bad_byte_is_named_wherever_it_is(read):
    row = "Where?,In São Paulo.,São Paulo\n".encode()
    assert "Windows-1252" in read(b"question,context,answer\n" + row + b"What?,caf\xe9,x\n")[1][0]
    with pytest.raises(InputError, match="line 9002 is not UTF-8"):
        read(b"question,context,answer\n" + row * 9000 + b"What?,caf\xe9,x\n")
    with pytest.raises(InputError, match="--encoding rot13 is unknown"):
        read(row, encoding="rot13")


def test_the_first_accent_may_come_late(read):
    text = "question,context,answer\n" + "".join(f"Q{n},{'plain ' * 99},x\n" for n in range(2000)) + "Where?,São,São\n"
    for encoding, notices in (("utf-8", 0), ("cp1252", 1)):
        questions, said = read(gzip.compress(text.encode(encoding)))
        assert (questions[-1].answers, len(said)) == (("São",), notices)


PIECES = [
    "é",
    "–",
    "“x”",
    "北京",
    "😀",
    "€",
    '<meta charset="windows-1252">',
    "\x1b[2J",
    "+AGE-",
    "~{",
    "\x07",
    "Ã",
    " a",
]


@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=40), st.sampled_from([1, 3000]))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, pieces, times):
    path, text = tmp_path_factory.getbasetemp() / "utf-8", "".join(pieces) * times
    path.write_bytes(text.encode())
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("cell", "answers"),
    [
        ("('Ann', 'Ann Lee')", ("Ann", "Ann Lee")),
        ("('Ann',)", ("Ann",)),
        ("{'Ann', 'Ann Lee'}", ("Ann", "Ann Lee")),
        ("['Ann', nan, None]", ("Ann",)),
        ('["Zoë", 1999, 1.50, -2, null]', ("Zoë", "1999", "1.50", "-2")),
        ('["a\\/b \\ud83d\\ude00", null]', ("a/b 😀",)),
        ("[np.str_('Ann'), np.str_('Ann Lee')]", ("Ann", "Ann Lee")),
        ("array(['Ann', 'Ann Lee'], dtype=object)", ("Ann", "Ann Lee")),
        ("array(['Ann', 'Ann Lee'],\n      dtype='<U7')", ("Ann", "Ann Lee")),
    ],
)
@pytest.mark.parametrize("name", ["answer", "answers"])
def test_lists_tuples_and_sets_are_read(read, cell, answers, name):
    (question,), said = read(one_answer(cell, name))
    assert (question.answers, said) == (answers, [])


@pytest.mark.parametrize("cell", ["(1999)", "[1]", "(1, 2)", '"Hello"', "f('x')", "Ann; Lee", "(b. 1950, Ohio) Ann"])
def test_an_answer_that_only_has_brackets_stays_one_answer(read, cell):
    (question,), said = read(one_answer(cell, "answer"))
    assert (question.answers, said) == ((cell,), [])


def test_other_list_like_cells_get_one_counted_warning(read):
    cells = [
        "Ann",
        'c("Ann", "Ann Lee")',
        "[Ann, Ann Lee]",
        "[“Ann”, “Ann Lee”]",
        '{Ann,"Ann Lee"}',
        "Ann\nAnn Lee",
        "A; B",
    ]
    questions, (said,) = read(delimited([HEADER, *([n, "Who?", "Ann.", cell] for n, cell in enumerate(cells))]))
    assert [question.answers for question in questions] == [(cell,) for cell in cells]
    assert "6 answers look like lists" in said
    assert "line 3" in said
    assert "look like lists" in read(one_answer("[1999,2000]", "answer"))[1][0]
    assert "look like lists" in read(lines([{"question": "?", "context": ".", "answer": "['a', 'b']"}]))[1][0]


def test_numbers_are_rounded_as_excel_does(read):
    shown = {
        (2.5, "0"): "3",
        (0.125, "0%"): "13%",
        (1.005, "0.00"): "1.01",
        (0.285, "0%"): "29%",
        (1234.5, "#,##0"): "1,235",
        (-5, "000"): "-005",
        (-2.5, "0"): "-3",
        (-0.2, "0"): "0",
        (1e-05, "General"): "0.00001",
    }
    rows = [HEADER, *([n, "What?", "This.", value] for n, (value, _) in enumerate(shown))]
    content = workbook(rows, formats=[(f"D{n + 2}", style) for n, (_, style) in enumerate(shown)])
    assert [question.answers[0] for question in read(content)[0]] == list(shown.values())


def test_a_float32_keeps_its_shortest_form(read):
    single = pyarrow.float32()
    for kind, value in (
        (single, 0.1),
        (pyarrow.list_(single), [0.1]),
        (pyarrow.struct({"text": single}), {"text": 0.1}),
    ):
        schema = pyarrow.schema({"question": pyarrow.string(), "context": pyarrow.string(), "answer": kind})
        assert read(parquet([{"question": "?", "context": ".", "answer": value}], schema))[0][0].answers == ("0.1",)


@pytest.mark.parametrize("separator", "\t,;")
def test_rows_that_a_stray_quote_merges_are_named(read, separator):
    text = 'id|question|context|answer\n1|a|"Hello he said|Hello\n2|b|plain|plain\n3|c|It is 12"|12\n'
    assert 'line 2: a cell that starts with " goes on to line 4' in read(text.replace("|", separator))[1][0]
    assert read(delimited([HEADER, [1, "a", "One, two\nthree, four, five", "x"]], delimiter=separator))[1] == []


def test_a_sheet_list_or_row_that_is_left_out_is_named(read):
    other = [["id", "Frage", "context", "answer"], [2, "b", "c", "y"]]
    assert "'Sheet1' is left out" in read(workbook(grid(), other))[1][0]
    assert read(workbook(grid(), [["About this file"]]))[1] == []
    row = {"question": "Who?", "context": "Ann.", "answer": "Ann"}
    assert "'examples' is left out" in read(json.dumps({"data": [row], "examples": [row]}))[1][0]
    assert "line 1 looks like data" in read(delimited([grid()[1], *grid()]))[1][0]
    with pytest.raises(InputError, match="line 1: the key 'answer' stands twice"):
        read(json.dumps(row)[:-1] + ', "answer": "Bob"}')


@pytest.mark.parametrize("depth", [2, 300, 5000])
def test_an_answer_that_is_nested_too_deeply_is_refused(read, depth):
    with pytest.raises(InputError, match=r"nested too deeply|an answer is an object"):
        read('{"question":"q","context":"c","answer":' + '{"text":[' * (depth + 1) + '"x"' + "]}" * (depth + 1) + "}")


def test_users_text_never_reaches_the_terminal_raw(qaeval, tmp_path):
    hostile = "\x1b[2J\x1b]0;hi\x07\x9b"
    (tmp_path / "p.json").write_text(json.dumps({"1": "a"}))
    (tmp_path / f"{hostile}.csv").write_text(delimited([HEADER, [hostile, "a", "c", ""], [hostile, "b", "c", "x"]]))
    said = qaeval("score", "--data", tmp_path / f"{hostile}.csv", "--predictions", tmp_path / "p.json", code=2).err
    assert said.count(r"\x1b[2J\x1b]0;hi\x07\x9b") == 3  # in the warning's path, and the error's path and id
    assert all(line.isprintable() for line in said.splitlines())
