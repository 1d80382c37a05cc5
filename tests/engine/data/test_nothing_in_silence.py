"""A file is read rightly or refused, and what is left out is named. All inputs here are model-written."""

import gzip
import json
import shlex

import pyarrow
import pytest
from hypothesis import given, settings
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


def tables(header):
    rows = [header.split(","), header.split(",")[:]]
    rows[1] = [f"of {name}" for name in rows[0]]
    records = [dict(zip(*rows, strict=True))]
    return delimited(rows), workbook(rows), lines(records), parquet(records)


@pytest.mark.parametrize(
    ("header", "taken"),
    [
        *(
            (f"question,context,answer,{name}", f"question,context,{name}")
            for name in ("ground_truth", "Ground Truths", "gold", "golden_answers", "expected_output", "gt_answer")
        ),
        ("question,query,context,document,answer,gold_passage", "question,context,answer"),
        ("question,context,answer 1,answer 2,aliases", "question,context,answer 1,answer 2,aliases"),
        ("question,passage,A,B,C,answer", "question,passage,answer"),
        ("q,c,a", "q,c,a"),
        ("input,context,retrieval_context,expected_output", "input,retrieval_context,expected_output"),
    ],
)
def test_the_surest_name_takes_a_role(read, header, taken):
    for content in tables(header):
        (question,), said = read(content)
        assert ([question.text, question.context, *question.answers], said) == (
            [f"of {name}" for name in taken.split(",")],
            [],
        )


@pytest.mark.parametrize(
    ("others", "role", "names"),
    [
        *(
            ("question,context", "answer", ("answer", name))
            for name in ("answers", "reference", "references", "target")
        ),
        ("question,context", "answer", ("gold answer", "expected")),
        ("question,answer", "context", ("document", "text")),
        ("question,answer", "context", ("context", "retrieved_contexts")),
    ],
)
def test_two_columns_for_one_role_are_refused_with_an_option_for_each(read, others, role, names):
    for content in tables(",".join([others, *names])):
        with pytest.raises(InputError, match=f"both '{names[0]}' and '{names[1]}'") as error:
            read(content)
        options = [shlex.split(part)[0] for part in str(error.value).removesuffix(".").split("--columns ")[1:]]
        for option, name in zip(options, names, strict=True):
            (question,), _ = read(content, columns=option)
            assert (question.answers if role == "answer" else (question.context,)) == (f"of {name}",)


def test_a_letter_of_a_quiz_is_no_context_and_a_models_answer_never_stands_in_for_the_gold(read):
    with pytest.raises(InputError, match="found no context"):
        read(tables("question,A,B,C,answer")[0])
    row = {"question": "Who?", "context": "Ann.", "answer": "Bob"}
    with pytest.raises(InputError, match="line 2: 'answer' would be the gold answer in some rows and not in others"):
        read(lines([row | {"ground_truth": "Ann"}, row]))


def test_an_error_lists_all_columns_or_how_many_more(read):
    for count, end in ((12, "'x11', 'review'"), (100, "'x58' and 42 more")):
        with pytest.raises(InputError, match=end):
            read(delimited([["question", *(f"x{n}" for n in range(count)), "review"], ["a"] * (count + 2)]))


@pytest.mark.parametrize(("encoding", "answer"), [("cp1251", "Москве"), ("shift_jis", "東京"), ("cp1250", "Łódź")])
def test_an_encoding_may_be_given(read, encoding, answer):
    questions, said = read(one_answer(answer).encode(encoding), encoding=encoding)
    assert (questions[0].answers, said) == ((answer,), [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize(
    "sentence",
    [
        "The café’s owner moved to São Paulo – for £5.",
        "Die Brücke über den Fluß wurde für 5 € geöffnet.",
        "L’hôtel est fermé à côté de Besançon.",
        "¿Dónde está el señor Muñoz?",
    ],
)
def test_a_sentence_is_enough_to_tell_an_encoding(read, sentence, encoding):
    assert read(one_answer(sentence).encode(encoding))[0][0].answers == (sentence,)


def test_a_bad_byte_late_in_a_file_is_named(read):
    row = "Where?,In São Paulo.,São Paulo\n".encode()
    with pytest.raises(InputError, match="line 9002 is not UTF-8"):
        read(b"question,context,answer\n" + row * 9000 + b"What?,caf\xe9,x\n")
    with pytest.raises(InputError, match="--encoding rot13 is unknown"):
        read(row, encoding="rot13")


def test_the_first_accent_may_come_late(read):
    text = "question,context,answer\n" + "".join(f"Q{n},{'plain ' * 99},x\n" for n in range(2000)) + "Where?,São,São\n"
    for encoding in ("utf-8", "cp1252"):
        questions, said = read(gzip.compress(text.encode(encoding)))
        assert (questions[-1].answers, len(said)) == (("São",), 0)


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
    "~{abcd~}",
    " +AOk- ",
    "\x1b$B",
    '<meta charset="shift_jis">',
    "GIF89a",
    "\x07",
    "Ã",
    " a",
]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=12), st.sampled_from([1, 1, 1, 3000]), st.integers(0, 9000)
)
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, pieces, times, plain):
    path, text = tmp_path_factory.getbasetemp() / "utf-8", "x" * plain + "".join(pieces) * times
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


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *(("answers", c) for c in ('c("Ann", "12")', "[Ann, 12]", "[“Ann”, “12”]", '{Ann,"12"}', "Ann\n12", "Ann; 12")),
        ("answer", "[Ann, 12]"),
    ],
)
def test_a_cell_that_may_be_a_list_is_refused_with_an_option_for_each_reading(read, name, cell):
    with pytest.raises(InputError, match=f"line 2: .*--columns answers={name} or --columns one-answer={name}"):
        read(one_answer(cell, name))
    assert read(one_answer(cell, name), columns=f"answers={name}")[0][0].answers == ("Ann", "12")
    assert read(one_answer(cell, name), columns=f"one-answer={name}")[0][0].answers == (cell,)


@pytest.mark.parametrize(
    ("cell", "answers"),
    [("[1911 1912]", ("1911", "1912")), ("[ 1.5 -2. ]", ("1.5", "-2")), ("[ True False]", ("True", "False"))],
)
def test_numpys_numbers_are_a_list(read, cell, answers):
    assert read(one_answer(cell))[0][0].answers == answers
    with pytest.raises(InputError, match="several answers or one"):
        read(one_answer(cell, "answer"))


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("__expected", "llm-rubric: is polite", "is an assertion"),
        ("__expected", "similar(0.8):Ann", "is an assertion"),
        ("__expected", "is-json", "is an assertion"),
        ("answer", "#NAME?", "Excel's error"),
        ("answer", "#N/A", "Excel's error"),
        ("is_impossible", "maybe", "'maybe', which is neither yes nor no"),
    ],
)
def test_a_cell_that_is_no_answer_is_refused(read, name, cell, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        read(one_answer(cell, name))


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
def test_rows_that_a_stray_quote_merges_are_refused(read, separator):
    text = 'id|question|context|answer\n1|a|"Hello he said|Hello\n2|b|plain|plain\n3|c|It is 12"|12\n'
    with pytest.raises(InputError, match='line 2: a cell that starts with " goes on to line 4'):
        read(text.replace("|", separator))
    assert read(delimited([HEADER, [1, "a", "One, two\nthree, four, five", "x"]], delimiter=separator))[1] == []


def test_no_sheet_list_or_row_of_questions_is_left_out(read):
    assert "'Sheet1' is left out" in read(workbook(grid(), [["Made by", "me"]]))[1][0]
    assert read(workbook(grid(), [["About this file"]]))[1] == []
    row = {"question": "Who?", "context": "Ann.", "answer": "Ann"}
    assert len(read(json.dumps({"authors": [{"name": "A"}], "testCases": [row]}))[0]) == 1
    for content, message in (
        (workbook(grid(), [["id", "Frage", "context", "answer"], [2, "b", "c", "y"]]), "both the sheets"),
        (json.dumps({"train": [row], "test": [row]}), "both the lists 'train' and 'test'"),
        (json.dumps([{"context": "Ann.", "qas": [row], "more": [row]}]), "both the lists 'qas' and 'more'"),
        (delimited([grid()[1], *grid()]), "line 1 looks like data"),
    ):
        with pytest.raises(InputError, match=message):
            read(content)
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
