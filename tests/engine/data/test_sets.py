import gzip
import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qaeval.engine import InputError
from qaeval.engine.data.catalog import OFFICIAL_FILES
from qaeval.engine.data.file import read_questions
from qaeval.engine.data.question import Question
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.data.sources import SAMPLE
from support.data import mrqa_lines, real_file, sample_questions, write_mrqa

QUESTIONS = [
    Question("1", "Where?", "  In São Paulo,\u2028Brazil.", ("São Paulo",), ((5, 14),)),
    Question("2", "Which agent?", "Agent 007.", ("007",), ((6, 9),)),
]
MRQA = mrqa_lines(QUESTIONS)
SQUAD = {
    "version": "1.1",
    "data": [
        {
            "paragraphs": [
                {
                    "context": q.context,
                    "qas": [
                        {
                            "id": q.id,
                            "question": q.text,
                            "answers": [{"text": q.answers[0], "answer_start": q.spans[0][0]}],
                        }
                    ],
                }
                for q in QUESTIONS
            ]
        }
    ],
}


def load(*paths, **options):
    return load_data(DataRequest(paths, **options)).sets


@pytest.mark.parametrize(
    "content",
    [
        MRQA.encode(),
        gzip.compress(MRQA.encode(), mtime=0),
        MRQA.encode("utf-8-sig"),
        MRQA.encode("utf-16"),
        ("\n" + MRQA.replace("\n", "\r\n\r\n")).encode(),
        MRQA.replace("\n", "\r").encode(),
        MRQA.rstrip("\n").encode(),
        mrqa_lines(QUESTIONS, name=None).encode(),
        json.dumps(SQUAD).encode(),
        json.dumps(SQUAD).replace("[{", "[\n{", 1).encode(),
        json.dumps(SQUAD, indent=2, ensure_ascii=False).encode("utf-8-sig"),
    ],
    ids=[
        "plain",
        "gzip",
        "bom",
        "utf-16",
        "crlf",
        "cr",
        "unended",
        "no-header",
        "squad",
        "squad-lines",
        "squad-indented",
    ],
)
def test_every_form_of_a_file_gives_the_same_questions(tmp_path, content):
    (tmp_path / "data.txt").write_bytes(content)
    with zipfile.ZipFile(tmp_path / "packed", "w") as archive:
        archive.write(tmp_path / "data.txt", "inner")
    for name in ("data.txt", "packed"):
        assert list(load(tmp_path / name)[0].questions()) == QUESTIONS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MRQA + '{"context": "cut', "line 4"),
        (MRQA[5:], "line 1"),
        (MRQA.replace('"Agent 007."', "null"), "line 3.*context"),
        (MRQA.replace('"qid": "2"', '"qid": "1"'), "line 3: the id 1 was already used at line 2"),
        (MRQA.replace("Agent", "\\ud83d"), "line 3"),
        (MRQA.encode() + b" " * 300_000 + b"\xe9", "line 4 is not UTF-8"),
        (gzip.compress(MRQA.encode())[:-12], "cut off"),
        (json.dumps(SQUAD, indent=1)[:-9], r"line \d+: not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("", "holds no questions"),
        (mrqa_lines([]), "holds no questions"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_is_named_with_its_line(tmp_path, content, message):
    (tmp_path / "bad.jsonl").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(InputError, match=f"bad.jsonl.*{message}"):
        load(tmp_path / "bad.jsonl")


@given(data=st.data(), clean=st.sampled_from([MRQA.encode(), json.dumps(SQUAD).encode(), gzip.compress(MRQA.encode())]))
def test_damage_ends_in_questions_or_a_clear_error(tmp_path_factory, data, clean):
    at = data.draw(st.integers(0, len(clean)))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(clean[:at] + data.draw(st.binary(max_size=3)) + clean[at + data.draw(st.integers(0, 9)) :])
    try:
        assert 1 <= load(path)[0].count <= 2
    except InputError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("file", "header", "name"),
    [
        ("a.jsonl", "TriviaQA-web", "TriviaQA"),
        ("a.jsonl", "naturalquestionsshort", "NaturalQuestions"),
        ("DuoRC.ParaphraseRC.jsonl", None, "DuoRC"),
        ("RACE.dev-subset.jsonl", None, "RACE"),
        ("my questions.v2.jsonl", None, "my_questions.v2"),
        ("re.jsonl", "RealEstate", "RealEstate"),
        ("a.jsonl", "../../up", "_.._up"),
    ],
)
def test_set_names(tmp_path, file, header, name):
    assert load(write_mrqa(tmp_path / file, QUESTIONS, header))[0].name == name


def test_a_folder_is_read_one_level_deep_and_lists_what_it_passes_over(tmp_path, caplog):
    write_mrqa(tmp_path / "a.jsonl", QUESTIONS, "DROP")
    write_mrqa(tmp_path / "b.jsonl", QUESTIONS, "NaturalQuestionsShort")
    write_mrqa(tmp_path / "deeper/c.jsonl", QUESTIONS, "DROP")
    (tmp_path / "notes.md").touch()
    assert [s.name for s in load(tmp_path)] == ["NaturalQuestions", "DROP"]
    assert "deeper, notes.md" in caplog.text
    assert [s.name for s in load(tmp_path, sets=["nq"])] == ["NaturalQuestions"]
    with pytest.raises(InputError, match="both hold the set DROP"):
        load(tmp_path, tmp_path / "deeper")


def test_a_sample_is_seeded_nested_and_blind_to_order(tmp_path):
    questions = sample_questions("short")
    forward, backward = write_mrqa(tmp_path / "f", questions), write_mrqa(tmp_path / "b", questions[::-1])

    def ids(path, **options):
        return {question.id for question in load(path, **options)[0].questions()}

    assert ids(forward, limit=10) == {question.id for question in questions[:10]} != ids(forward, sample=10)
    assert len(ids(forward, sample=10)) == 10
    assert ids(forward, sample=10) == ids(backward, sample=10) < ids(forward, sample=20)
    assert [load(forward, sample=n)[0].partial for n in (10, 1000)] == [True, False]


def test_a_file_that_changes_under_a_run_does_not_change_its_questions(tmp_path):
    (chosen,) = load(write_mrqa(tmp_path / "a.jsonl", QUESTIONS))
    (tmp_path / "a.jsonl").write_text(MRQA.replace("Agent", "Spy"))
    assert list(chosen.questions()) == QUESTIONS


def test_the_catalog_and_the_bundled_sample(qaeval):
    assert sum(file.questions for file in OFFICIAL_FILES if file.split == "train") == 516_819
    assert qaeval("data", "list").out.count("domain") == 18
    assert 90 < sum(s.count for s in load("sample")) < 120
    for path in SAMPLE.glob("*.jsonl"):
        assert "model-written" in path.read_text().splitlines()[0]
        assert all(q.context[slice(*q.spans[0])] in q.answers for _, q in read_questions(path))


def test_only_a_whole_file_with_the_official_checksum_is_official():
    path = real_file("BioASQ.jsonl.gz")
    assert [(s.official, s.partial, s.count) for s in load(path)] == [(True, False, 1504)]
    assert [(s.official, s.partial) for s in load(path, limit=5)] == [(False, True)]
