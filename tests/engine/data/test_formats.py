"""Files as users save them: each form gives the clean file's questions, or an error with its place."""

import datetime
import gzip
import json
import os
import resource
import subprocess
import sys
import zlib

import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from qaeval.engine import InputError
from qaeval.engine.data.question import Question
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from support.data import real_file
from support.forms import HEADER, QUESTIONS, clean_forms, delimited, flat, grid, hub, lines, parquet, workbook, zipped

CLEAN = clean_forms()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "mine"

    def questions(content, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        sets = load_data(DataRequest([path], **options)).sets
        return [replace(question, extra=None) for source in sets for question in source.questions()]

    return questions


@pytest.mark.parametrize("form", CLEAN)
def test_every_encoding_line_end_and_packing(read, form):
    contents = [CLEAN[form]]
    if isinstance(CLEAN[form], str):
        encodings = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
        contents = [CLEAN[form].replace("\n", end).encode(e) for e in encodings for end in ("\n", "\r\n", "\r")]
    for content in contents:
        for pack in (bytes, gzip.compress, zipped):
            assert read(pack(content)) == QUESTIONS, (content[:20], pack)


def numpy_list(answers):
    return "[" + " ".join(map(repr, answers)) + "]"


NUMBERED = [
    ["ID", "Question", "Context", "Answer 1", "answer_2", "Answer3"],
    *([q.id, q.text, q.context, *q.answers] for q in QUESTIONS),
]
REPEATED = [
    [*HEADER[:3], "answer"],
    *([q.id, q.text, q.context, q.answers[n]] for n in range(3) for q in QUESTIONS if n < len(q.answers)),
]
GRIDS = {
    "numbered": NUMBERED,
    "repeated": REPEATED,
    "python-list": grid(answers=repr),
    "numpy-list": grid(answers=numpy_list),
    "bars": grid(answers=" | ".join),
    "hub-cell": grid(answers=lambda a: repr(hub(a))),
    "pandas-hub-cell": grid(answers=lambda a: f"{{'text': array({a!r}, dtype=object), 'answer_start': array([1])}}"),
    "other-names": grid(header=[" Question ID ", "QUERY", "Passage ", "Gold answers"]),
    "title": [["Questions, context and answers"], [], ["Made on", "Monday"], *grid()],
    "empty-rows": [[], *grid()[:2], [""] * 4, [], *grid()[2:], [" "]],
    "index-and-notes": [[str(n) if n else "", *row, "note", ""] for n, row in enumerate(grid())],
    "reordered": [row[::-1] for row in grid()],
    "joined": [*grid()[:2], HEADER, *grid()[2:]],
}


@pytest.mark.parametrize("name", GRIDS)
def test_every_layout_of_a_table(read, name):
    for dialect in ({}, {"delimiter": ";"}, {"delimiter": "\t"}, {"delimiter": "|"}, {"quoting": 1}):
        assert read(delimited(GRIDS[name], **dialect)) == QUESTIONS, dialect
    assert read(workbook([["About this file"]], GRIDS[name])) == QUESTIONS


BY_COLUMN = {name: [row[name] for row in flat()] for name in HEADER}
SHAPES = {
    "hub-lines": lines(flat(answers=hub)),
    "hub-parquet": parquet(flat(answers=hub)),
    "under-data": json.dumps({"version": 1, "data": flat()}),
    "by-column": json.dumps(BY_COLUMN),
    "pandas": json.dumps({name: dict(enumerate(column)) for name, column in BY_COLUMN.items()}),
    "pandas-split": json.dumps({"columns": HEADER, "data": [list(row.values()) for row in flat()]}),
    "upper-case": lines({key.upper(): value for key, value in row.items()} for row in flat()),
    "repeated": lines(dict(zip(REPEATED[0], row, strict=True)) for row in REPEATED[1:]),
    "nested": lines({"id": "p", "Passage": row.pop("context"), "Questions": [row]} for row in flat()),
    "from-a-csv": lines(flat(answers=lambda answers: repr(hub(answers)))),
    "raw-number": lines(flat()).replace('"1.50"', "1.50"),
    "other-lists": lines(row | {"examples": [], "items": [{"a": 1}]} for row in flat()),
    "twice": CLEAN["mrqa"] * 2,
}


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_of_json(read, name):
    assert read(SHAPES[name]) == QUESTIONS


def typed(text, listed=pyarrow.list_):
    return pyarrow.schema([*((name, text) for name in HEADER[:3]), ("answers", listed(text))])


PARQUETS = {
    **{codec: parquet(flat(), compression=codec) for codec in ("none", "snappy", "gzip", "brotli", "lz4", "zstd")},
    "row-groups": parquet(flat(), row_group_size=1),
    "version-1": parquet(flat(), version="1.0", use_compliant_nested_type=False),
    "pages-2": parquet(flat(), data_page_version="2.0", use_dictionary=False),
    "polars": parquet(flat(), typed(pyarrow.large_string(), pyarrow.large_list)),
    "views": parquet(flat(), typed(pyarrow.string_view())),
    "categories": parquet(flat(), typed(pyarrow.dictionary(pyarrow.int32(), pyarrow.string()))),
    "bytes": parquet(flat(), typed(pyarrow.binary())),
    "objects": parquet(flat(answers=lambda answers: [{"text": text} for text in answers])),
    "index-and-dates": parquet([row | {"__index_level_0__": 1, "made": datetime.date(2026, 1, 2)} for row in flat()]),
    "other-names": parquet([{f" {key.upper()} ": row[key] for key in HEADER[::-1]} for row in flat()]),
    "repeated": parquet([dict(zip(REPEATED[0], row, strict=True)) for row in REPEATED[1:]]),
    "from-a-csv": parquet(flat(answers=lambda answers: repr(list(answers)))),
}


@pytest.mark.parametrize("name", PARQUETS)
def test_every_way_to_write_parquet(read, name):
    assert read(PARQUETS[name]) == QUESTIONS


def test_the_hubs_mrqa_holds_several_sets_with_their_spans(tmp_path):
    detected = {"text": ["007"], "char_spans": [{"start": [6], "end": [8]}]}
    rows = [
        {
            "subset": subset,
            "context": "Agent 007.",
            "qid": "1",
            "question": "Who?",
            "answers": ["007"],
            "detected_answers": detected,
        }
        for subset in ("TriviaQA-web", "SQuAD")
    ]
    (tmp_path / "validation.parquet").write_bytes(parquet(rows))
    sets = load_data(DataRequest([tmp_path])).sets
    assert [(s.name, [q.spans for q in s.questions()]) for s in sets] == [
        ("SQuAD", [((6, 9),)]),
        ("TriviaQA", [((6, 9),)]),
    ]


def test_pythons_nan_is_a_blank_cell(read):
    rows = [{"question": "NaN?", "context": 'Say "NaN".', "answer": answer} for answer in (float("nan"), float("inf"))]
    for row, answers in zip(rows, ((), ("Infinity",)), strict=True):
        assert [(q.text, q.context, q.answers) for q in read(lines([row]))] == [("NaN?", 'Say "NaN".', answers)]


def test_missing_ids_are_the_same_in_any_order_and_format(read):
    rows = [row[1:] for row in grid()]
    ids = [q.id for q in read(delimited(rows))]
    assert len(set(ids)) == 3
    assert [q.id for q in read(workbook([rows[0], *rows[:0:-1]]))] == ids[::-1]
    assert [q.id for q in read(CLEAN["mrqa"].replace('"qid"', '"other"'))] == ids


def test_columns_settles_the_rest(read):
    assert (
        read(delimited(grid(header=["Nr", "Frage", "Text", "Antwort"])), columns="id=Nr,question=frage,answer=Antwort")
        == QUESTIONS
    )
    assert read(delimited(grid()[1:], delimiter=";"), columns="id=1,question=2,context=3,answer=4") == QUESTIONS
    for columns, message in (("question=Q", "names 'Q', and the columns here are 'id'"), ("query=id", "is not as in")):
        with pytest.raises(InputError, match=message):
            read(CLEAN["csv"], columns=columns)


def test_padded_cells_and_a_tsv_with_no_quoting(read):
    assert read('id, question, context, answer\n1, Who?, "Me, I.", Me \n') == [Question("1", "Who?", "Me, I.", ("Me",))]
    assert read('question\tcontext\nWho?\t"Me" he said\n')[0].context == '"Me" he said'


def test_excels_numbers_are_read_as_it_shows_them(read):
    values = [
        (7, "000"),
        (1234.5, "#,##0.00"),
        (0.25, "0%"),
        (1990, "General"),
        (0.1 + 0.2, "General"),
        (True, "General"),
    ]
    rows = [HEADER, *([n, "What?", "This.", value] for n, (value, _) in enumerate(values))]
    content = workbook(rows, formats=[(f"D{n + 2}", style) for n, (_, style) in enumerate(values)])
    assert [q.answers[0] for q in read(content)] == ["007", "1,234.50", "25%", "1990", "0.3", "TRUE"]


def one_row(*cells):
    return [HEADER, list(cells)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN["csv"] + "d,Who?,Me, and you,Me\n", "line 6 has 5 cells under a header of 4"),
        (CLEAN["csv"] + "Total: 3\n", "line 6 has 1 cell under"),
        (CLEAN["csv"] + 'd,Who?,"Me\n', "line 6: unexpected end"),
        (CLEAN["csv"] + "d,Who?,,Me\n", "line 6: the context is empty"),
        (CLEAN["csv"] + "b,Who?,Me.,Me\n", "line 6: the id b was already used at line 4"),
        ("Frage;Kontext\nWer?;Ich.\n", "line 1: found no question and context among 'Frage', 'Kontext'"),
        ("question,context,expected,gold\nWho?,Me.,You,Me\n", "line 1: both 'expected' and 'gold'"),
        (
            workbook(one_row("1", "Score?", "1-2", datetime.date(2026, 1, 2)), formats=[("D2", "d-mmm")]),
            "row 2: the answer was turned into the date",
        ),
        (workbook(one_row("1", "Who?", "x" * 32767, "x")), "row 2: the context was cut at Excel's"),
        (workbook(one_row("1", "Who?", "Me.", "#N/A")), "row 2: the answer is Excel's error"),
        (workbook(grid(), grid()), "both the sheets"),
        (lines([flat()[0], flat()[1] | {"question": ["Me?", "You?"]}]), "line 2: the question is a list"),
        (json.dumps([*flat(), {"question": "Who?"}]), r"\[3\]: found no context among 'question'"),
        ("```json\n" + json.dumps(flat(), indent=1) + "\n```\n", "line 1: not valid JSON"),
        ("// Exported\n" + json.dumps(flat()), "line 1: not valid JSON"),
        (
            json.dumps([flat()[0], flat()[1] | {"context": "\ud800"}], indent=1),
            r"\[1\]: the context holds half a surrogate",
        ),
        (CLEAN["parquet"][:-20], "cut off"),
        (CLEAN["parquet"].replace(b"\x0c%\x02\x18\x08question", b"\x00%\x02\x18\x08question"), "damaged"),  # its type
        (CLEAN["xlsx"][:-200], "cut off"),
        (zipped(CLEAN["csv"])[:-30], "cut off"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "Save it as xlsx"),
        (b"\x89PNG\r\n\x1a\n" + bytes(60), "not text|not UTF-8"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_what_is_ambiguous_or_broken_is_named(read, content, message):
    with pytest.raises(InputError, match=f"mine.*({message})"):
        read(content)


TEXT = st.text(st.sampled_from(list("ab0 ,;|\t\n\"'\\[]{}é–-")), min_size=1, max_size=12).filter(str.strip)
CONTEXT = TEXT.filter(lambda text: not text.lstrip().startswith("["))  # that may be a list of passages


@given(st.lists(st.tuples(TEXT, CONTEXT, st.lists(TEXT, max_size=3)), min_size=1, max_size=4))
def test_any_questions_come_back_from_every_format(read, rows):
    questions = [Question(str(n), text, context, tuple(answers)) for n, (text, context, answers) in enumerate(rows)]
    for form, content in clean_forms(questions).items():
        labelled = form == "squad" and len({bool(q.answers) for q in questions}) == 2  # an empty list among filled ones
        try:
            assert read(content) == [replace(q, unanswerable=labelled and not q.answers) for q in questions]
        except InputError as error:
            assert form in ("csv", "tsv")
            assert "each of these lines looks like a row" in str(error)


def damage(data, content):
    for _ in range(data.draw(st.integers(1, 4))):
        at = data.draw(st.integers(0, len(content)))
        piece = data.draw(
            st.binary(max_size=3)
            | st.sampled_from([b'"', b"[", b"{", b",", b"\n", b"\\", b"null", b"[]", b"{}", b"1e999"])
        )
        content = content[:at] + piece + content[at + data.draw(st.sampled_from([len(piece), 0, 1, 9, 40])) :]
    return content


def ends_clearly(read, data):
    clean = data.draw(st.sampled_from([*CLEAN.values(), *SHAPES.values(), *map(delimited, GRIDS.values())]))
    pack, content = (
        data.draw(st.sampled_from([bytes, bytes, zipped])),
        clean.encode() if isinstance(clean, str) else clean,
    )
    try:
        assert read(pack(damage(data, content)) if data.draw(st.booleans()) else damage(data, pack(content)))
    except InputError as error:
        assert "mine" in str(error)


@settings(max_examples=300)
@given(st.data())
def test_damage_ends_in_questions_or_a_clear_error(read, data):
    ends_clearly(read, data)


@pytest.mark.slow
@settings(max_examples=30_000)
@given(st.data())
def test_minutes_of_damage_end_in_questions_or_a_clear_error(read, data):
    ends_clearly(read, data)


def bomb(start, filler, megabytes):
    """Gzip members can be joined, so one is packed and repeated."""
    return (
        gzip.compress(start) + gzip.compress(filler * ((1 << 20) // len(filler)), zlib.Z_BEST_COMPRESSION) * megabytes
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cap on memory")
@pytest.mark.parametrize(
    ("start", "filler", "megabytes", "message"),
    [
        (b'{"context": "', b"a", 4000, "line 1 is over 128 MiB"),
        (CLEAN["jsonl"].encode(), b"a", 4000, "line 4 is over 16 MiB"),
        pytest.param(CLEAN["mrqa"].encode(), b"\n", 4000, "200 times its size", marks=pytest.mark.slow),
        (b"[", b"[],", 100, "values in one piece"),
        (b"", b'{"a":', 1, "nested too deeply"),
        (b"[NaN", b'""', 60, "not valid JSON"),
    ],
    ids=["document", "line", "unpacked", "values", "nesting", "strings"],
)
def test_past_a_limit_the_refusal_needs_little_memory(tmp_path, start, filler, megabytes, message):
    (tmp_path / "bomb").write_bytes(bomb(start, filler, megabytes))
    (tmp_path / "answers.json").write_text("{}")
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "qaeval.cli",
            "score",
            "--data",
            tmp_path / "bomb",
            "--predictions",
            tmp_path / "answers.json",
        ],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr[-300:]


def test_run_score_and_train_read_a_spreadsheet_alike(qaeval, reader, checkpoint, tmp_path):
    (tmp_path / "mine.xlsx").write_bytes(
        workbook([["Nr", "Frage", "Text", "Antwort"], *grid()[1:], ["d", "Who?", "Me."]])
    )
    data = "--data", tmp_path / "mine.xlsx", "--columns", "id=Nr,question=Frage,answer=Antwort"
    ran = qaeval("run", "--reader", reader("bert").path, *data, "--out", tmp_path / "run", "--json").json["sets"][
        "mine"
    ]
    scored = qaeval("score", *data, "--predictions", tmp_path / "run/predictions/mine.json", "--json").json["sets"][
        "mine"
    ]
    assert (ran["questions"], ran["scored"], scored["missing"], scored["f1"]) == (4, 3, 0, ran["f1"])
    trained = qaeval("train", "--from", checkpoint("bert"), "--name", "new", *data, "--dev", data[1], "--epochs", 1)
    assert "3 questions of mine" in trained.out


@pytest.mark.parametrize(
    ("name", "scored"),
    [("NewsQA-no-header.jsonl", True), ("RACE-no-answers.json", False), ("squad-dev-v1.1.json.zip", True)],
)
def test_the_odd_real_files_read(name, scored):
    (source,) = load_data(DataRequest([real_file(name)])).sets
    assert {bool(question.answers) for question in source.questions()} == {scored}
