"""F1 without and with `--restore-text`, on all rare answers and on a sample of the normal ones."""

import argparse
from statistics import fmean

from qaeval.engine.analysis.diagnoses import is_rare
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.backends.onnx_cpu import OnnxCpuBackend
from qaeval.engine.backends.protocol import DecodingBackend
from qaeval.engine.data.question import Question, sample_rank
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.kinds import kind_of
from qaeval.engine.kinds.greedy import generate
from qaeval.engine.runtime.batching import group_windows
from qaeval.engine.scoring.official import score_answer
from qaeval.engine.text.restore import restore_text
from qaeval.engine.text.settings import AnswerOptions
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.text.windows import TruncatingCutter
from qaeval.engine.types import Batch
from qaeval.engine.utils import hardware

from .common import exported, launch

SETS = "SQuAD", "NewsQA", "DuoRC", "RelationExtraction"


def both_scores(reader: ReaderFolder, backend: DecodingBackend, questions: list[Question]) -> list[list[float]]:
    """The option changes only how tokens become text, so each answer is generated once."""
    settings, card, limits = kind_of(reader.card).resolve(AnswerOptions(), reader.card), reader.card, backend.limits
    windows = [
        prepared.windows[0] for prepared in TruncatingCutter(stored_tokenizer(reader.path), settings).prepare(questions)
    ]

    def score(group: list[int]) -> list[list[float]]:
        batch = Batch.of([windows[n] for n in group])
        scores = []
        for number, output in zip(
            group, generate(backend, batch, card.end_tokens, settings.max_answer_tokens), strict=True
        ):
            question = questions[number]
            texts = (
                stored_tokenizer(reader.path).decode(output.tokens),
                restore_text(output.tokens, question.context, stored_tokenizer(reader.path)),
            )
            scores.append([score_answer(text, question.answers)[1] for text in texts])
        return scores

    groups = group_windows(range(len(windows)), [len(window.ids) for window in windows], limits, len(windows))
    return [scores for batch in backend.threads.map(score, groups) for scores in batch]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", nargs="?", default="google-t5/t5-base")
    parser.add_argument("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official files")
    parser.add_argument("--normal", type=int, default=1000, help="how many questions with normal answers")
    options = parser.parse_args()
    questions = [q for source in load_data(DataRequest(options.data, SETS)).sets for q in source.questions()]
    normal = sorted((q for q in questions if not is_rare(q.answers)), key=sample_rank)[: options.normal]
    reader = exported(options.checkpoint)
    backend = OnnxCpuBackend(kind_of(reader.card).graph_files(reader.path), reader.card, hardware.cores())
    for name, chosen in (("rare", [q for q in questions if is_rare(q.answers)]), ("normal", normal)):
        scores = both_scores(reader, backend, chosen)
        before, after = map(fmean, zip(*scores, strict=True))
        better, worse = sum(b > a for a, b in scores), sum(b < a for a, b in scores)
        print(
            f"{len(chosen):,} {name} answers: F1 {before:.2f}, then {after:.2f} ({better} better, {worse} worse)",
            flush=True,
        )


if __name__ == "__main__":
    launch(main)
