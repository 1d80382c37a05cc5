"""The paper's diagnoses, and where its own figures may stand beside a run's."""

import pytest
from msgspec.structs import replace

from qaeval.api.run import open_runs
from qaeval.engine.analysis import diagnoses
from qaeval.engine.analysis.aligned import AlignedRuns
from qaeval.engine.analysis.paper import paper_f1, paper_single_task_f1, published
from qaeval.engine.artifacts.card import Training
from qaeval.engine.data.catalog import DOMAINS, official_files
from qaeval.engine.data.question import Question
from qaeval.engine.runs.finished import FinishedRun
from qaeval.engine.runs.results import domain_mean
from support.runs import numbered, write_run, wrong_where

# Table 3 of Luo et al. (2022): in-domain, then out-of-domain, at each length that it lists.
TABLE_3 = """
single t5_e_ext 74.42 75.80 77.93 55.89 58.06 58.65
single t5_large_e_ext 76.46 78.67 80.85 60.74 63.67 64.49
single t5_ed_ext 74.75 77.06 79.11 57.11 59.19 59.99
single t5_ed_gen 77.91 80.68 81.02 56.26 61.75 61.82
single bart_e_ext 77.78 79.10 59.67 61.32
single bart_ed_ext 77.10 77.34 59.29 59.21
single bart_ed_gen 69.89 70.24 49.65 53.51
single roberta 77.59 77.89 60.32 60.47
single electra 78.71 60.19
multi t5_e_ext 75.74 76.65 78.99 58.94 61.55 61.98
multi t5_large_e_ext 77.10 79.30 81.55 63.04 66.10 66.78
multi t5_ed_ext 75.92 77.38 79.93 59.23 61.86 62.64
multi t5_ed_gen 78.06 80.89 81.16 57.82 63.56 63.68
multi bart_e_ext 77.75 79.13 63.27 64.06
multi bart_ed_ext 77.26 77.55 62.14 62.68
multi bart_ed_gen 78.11 78.55 57.41 60.54
multi roberta 77.86 78.02 63.70 63.58
multi electra 78.52 63.83
"""
IN_DOMAIN = list(official_files("train"))


def test_averaging_the_papers_sets_gives_its_table_3():
    checked = 0
    for training, preset, *figures in map(str.split, TABLE_3.strip().splitlines()):
        cells = [
            (domain, length) for domain in ("in", "out") for length in ("512", "1024", "full")[: len(figures) // 2]
        ]
        for (domain, length), figure in zip(cells, figures, strict=True):
            mean = domain_mean(published()[preset, training, length], domain)
            assert mean == pytest.approx(float(figure), abs=0.0101), (training, preset, length, domain)
            checked += 1
    assert checked == 84


def trained(*sets, **changes):
    recipe = {"length": 512, "epochs": 4, "lr": 1e-4, "batch_size": 128, "seed": 1234, "keep": "last"}
    known = {"data_fingerprint": "", "dev_sets": {}, "precision": "fp32", "official": True}
    return Training(sets=dict.fromkeys(sets, 1), **recipe | known | changes)


@pytest.fixture
def as_in_the_paper(tmp_path):
    sets = {name: numbered(1) for name in DOMAINS}
    origin = {"source": "facebook/bart-large", "training": trained(*IN_DOMAIN), "official": True, "length": 1024}
    return FinishedRun.open(write_run(tmp_path / "run", sets, wrong_where(lambda n: n), **origin)).results


def test_the_papers_figure_needs_its_preset_backbone_training_length_and_a_whole_set(as_in_the_paper):
    run = as_in_the_paper
    assert (len(paper_f1(run)), paper_f1(run)["NewsQA"]) == (12, 72.11)
    assert paper_f1(replace(run, effective_length=512))["NewsQA"] == 61.83
    assert paper_f1(replace(run, source="FacebookAI/roberta-large", effective_length=512))["SQuAD"] == 93.36
    assert paper_f1(replace(run, source="google-t5/t5-large", effective_length=8192))["NewsQA"] == 73.51
    assert "DROP" not in paper_f1(replace(run, sets=run.sets | {"DROP": replace(run.sets["DROP"], official=False)}))
    for change in (
        {"source": "facebook/bart-base"},
        {"effective_length": 700},
        {"training": None},
        {"training": trained(*IN_DOMAIN[:5])},
        {"training": trained(*IN_DOMAIN, official=False)},
        {"training": trained(*IN_DOMAIN, epochs=1)},
        {"training": trained(*IN_DOMAIN, earlier=trained("SQuAD"))},
    ):
        assert paper_f1(replace(run, **change)) == {}, change


def test_the_papers_single_task_figure_out_of_domain_needs_all_six_readers(as_in_the_paper):
    singles = [replace(as_in_the_paper, training=trained(name)) for name in IN_DOMAIN]
    assert paper_f1(singles[0]) == {"SQuAD": 92.19}
    assert list(paper_single_task_f1(singles[:5])) == IN_DOMAIN[:5]
    assert paper_single_task_f1(singles)["DROP"] == 51.57


def test_words_are_binned_and_rare_answers_pooled_by_domain(tmp_path):
    def question(number, words, *answers):
        return Question(str(number), "Two words", "gold " * (words - 2), answers or ("gold",))

    sets = {
        "SQuAD": [question(0, 200), question(1, 201), question(2, 1000, "gold", "Katyń")],
        "NewsQA": [question(0, 150), question(1, 1001, "gold", "tab\tand ~"), question(2, 100), question(3, 9)],
        "DROP": [question(0, 601, "São")],
    }
    aligned = AlignedRuns(open_runs([write_run(tmp_path / "run", sets, lambda name, n, q: "gold" * (name == "SQuAD"))]))
    inside, outside = diagnoses.by_words(aligned, diagnoses.word_bins(aligned))
    assert (inside.counts, inside.f1) == ([4, 1, 0, 0, 1, 1], [25, 100, None, None, 100, 0])
    assert (outside.pool, outside.counts) == ("Out-of-domain", [0, 0, 0, 1, 0, 0])
    inside, outside = diagnoses.by_rarity(aligned)
    assert (inside.counts, inside.f1, outside.counts) == ([6, 1], [pytest.approx(100 / 3), 100], [0, 1])


def test_lengths_of_one_reader_stand_together_with_the_share_that_was_cut(tmp_path):
    sets = {"SQuAD": numbered(3), "DROP": numbered(1, words=600)}
    write_run(tmp_path / "long", sets, wrong_where(lambda n: False), "one", length=1024)
    write_run(tmp_path / "other", sets, wrong_where(lambda n: True), "two")
    write_run(tmp_path / "short", sets, wrong_where(lambda n: n == 0), "one")
    table = diagnoses.length_table(diagnoses.by_length(AlignedRuns(open_runs([tmp_path]))))
    assert table.rows == [
        ["one", 512, 25, pytest.approx(500 / 6), 50, pytest.approx(400 / 6)],
        ["one", 1024, 0, 100, 100, 100],
        ["two", 512, 25, 0, 0, 0],
    ]


def test_single_task_rows_take_their_own_set_and_else_the_best_reader(tmp_path):
    sets = {name: numbered(5) for name in ("SQuAD", "NewsQA", "TriviaQA", "DROP")}
    right = {"SQuAD": (7, 6, 9, 2), "NewsQA": (8, 5, 9, 4), "multi": (9, 4, 1, 7)}
    for training, counts in right.items():
        limits = dict(zip(sets, counts, strict=True))
        record = trained("SQuAD", "NewsQA") if training == "multi" else trained(training)
        write_run(
            tmp_path / f"r-{training}", sets, lambda s, n, q, limits=limits: "gold" * (n < limits[s]), training=record
        )
    gains, transfer = diagnoses.training_tables(AlignedRuns(open_runs([tmp_path])))
    assert gains.rows == [
        ["r", "Single-task", 70, 50, None, 40, 60, 40],
        ["r", "Multi-task (r-multi)", 90, 40, 10, 70, pytest.approx(140 / 3), 70],
        ["r", "Gain", 20, -10, None, 30, 5, 30],
    ]
    assert [row[1:6] for row in transfer.rows] == [["NewsQA", 80, 50, 90, 40], ["SQuAD", 70, 60, 90, 20]]
