"""An exported reader for use from Python."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from .artifacts.folder import ReaderFolder
from .backends.choice import runtime_for_folder
from .backends.registry import BackendName
from .data.question import Question
from .kinds import kind_of
from .runtime.batching import check_batch_size
from .runtime.loading import Loader
from .runtime.pipeline import Pipeline
from .runtime.shards import cut_shards
from .text.settings import DEFAULT_LENGTH, AnswerOptions, Length, SpanScore
from .types import Answer
from .utils.errors import InputError
from .utils.workspace import Workspace


class Reader:
    """Answers questions exactly as `qaeval run` does. Make one with `Reader.load`."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    @classmethod
    def load(
        cls,
        folder: str | Path,
        *,
        length: Length = DEFAULT_LENGTH,
        backend: BackendName | None = None,
        device: str | None = None,
        batch_size: int | None = None,
        max_answer_tokens: int | None = None,
        overlap: int | None = None,
        span_score: SpanScore | None = None,
        template: str | None = None,
        recheck: bool = True,
        restore_text: bool = False,
    ) -> Self:
        """Open a folder that `qaeval export` wrote, on the target and in the precision that it was exported for.

        The options are those of `qaeval run`. `batch_size=1` has all cores encode one question, for the lowest latency.
        Only `backend="torch"` imports torch.
        """
        options = AnswerOptions(length, max_answer_tokens, overlap, span_score, template, restore_text)
        check_batch_size(batch_size)
        reader = ReaderFolder.open(Path(folder))
        settings = kind_of(reader.card).resolve(options, reader.card)
        runtime = runtime_for_folder(reader, backend, device, recheck)
        return cls(Loader(reader, reader.path, runtime, Workspace().cache).pipeline(settings, batch_size))

    def answer(self, question: str, context: str) -> Answer:
        return self.answer_batch([(question, context)])[0]

    def answer_batch(self, pairs: Iterable[tuple[str, str]]) -> list[Answer]:
        """The answers to (question, context) pairs, in their order."""
        shards = cut_shards(_question(number, pair) for number, pair in enumerate(pairs))
        return [answer for shard in self._pipeline.answer(shards) for answer in shard.answers]


def _question(number: int, pair: tuple[str, str]) -> Question:
    if not isinstance(pair, tuple | list) or len(pair) != 2 or not all(isinstance(text, str) for text in pair):
        raise InputError(f"Item {number} is not a (question, context) pair of strings.")
    try:
        "".join(pair).encode()
    except UnicodeEncodeError as error:
        raise InputError(f"Item {number} holds half a surrogate pair. Decode its source as UTF-8.") from error
    return Question(str(number), *pair)
