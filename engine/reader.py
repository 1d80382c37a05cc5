"""An exported reader for use from Python."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from .artifacts.folder import ReaderFolder
from .backends.choice import Choice, RuntimeOptions, choose_runtime
from .backends.registry import BackendName
from .data.formats.memory import plain_value
from .data.formats.passages import count_blank, join_passages
from .data.query import Query, context_order
from .data.request import DataRequest
from .kinds import kind_of
from .runtime.loading import Loader, own_loader
from .runtime.pipeline import Pipeline
from .runtime.shards import cut_shards
from .text.settings import AnswerOptions, Length, SpanScore
from .text.tokenizer import stored_tokenizer
from .types import Answer, Precision
from .utils.errors import InputError
from .utils.progress import log
from .utils.spelling import public
from .utils.workspace import Workspace

Context = str | Sequence[str | Mapping[str, Any]]  # one text, or several passages


class Origin(NamedTuple):
    """What a reader was loaded with, which a run of it records."""

    loader: Loader
    choice: Choice
    length: Length
    batch_size: int | None


class Reader:
    """Answers questions exactly as `qaeval run` does. Make one with `Reader.load`."""

    def __init__(self, pipeline: Pipeline, origin: Origin | None = None) -> None:
        self._pipeline, self._origin = pipeline, origin

    def __repr__(self) -> str:
        if not self._origin:
            return super().__repr__()
        runtime, name = self._origin.loader.runtime, self._origin.loader.reader.card.name
        return f"<Reader {name}: {runtime.backend} on {runtime.device} in {runtime.precision}>"

    @classmethod
    @public(AnswerOptions, RuntimeOptions, no_recheck="recheck=False", reader="folder", checkpoint="folder")
    def load(
        cls,
        folder: str | Path,
        *,
        length: Length | None = None,
        backend: BackendName | None = None,
        device: str | None = None,
        precision: Precision | None = None,
        batch_size: int | None = None,
        max_answer_tokens: int | None = None,
        overlap: int | None = None,
        span_score: SpanScore | None = None,
        template: str | None = None,
        recheck: bool = True,
        restore_text: bool = False,
        no_answer_threshold: float | None = None,
        top_k: int | None = None,
        stop: str | Sequence[str] | None = None,
    ) -> Self:
        """Open a folder that `qaeval export` wrote, by default on the target and in the precision of that export.

        The options are those of `qaeval run`. `batch_size=1` has all cores encode one question, for the lowest latency.
        Only `backend="torch"` imports torch.
        """
        shaping: dict[str, object] = {"length": length, "max_answer_tokens": max_answer_tokens, "overlap": overlap}
        shaping |= {"span_score": span_score, "template": template, "restore_text": restore_text}
        shaping |= {"no_answer_threshold": no_answer_threshold, "top_k": top_k, "stop": stop}
        running = {"backend": backend, "device": device, "precision": precision, "batch_size": batch_size}
        options, how = AnswerOptions.parse(shaping), RuntimeOptions.parse(running | {"no_recheck": not recheck})
        loader, choice = cls._loader(folder, how)
        card, chat = loader.reader.card, bool(stored_tokenizer(loader.reader.path).chat)
        settings, length = kind_of(card).resolve(options, card, chat), kind_of(card).asked_length(options, card)
        return cls(loader.pipeline(settings, how.batch_size), Origin(loader, choice, length, how.batch_size))

    @staticmethod
    def _loader(folder: str | Path, how: RuntimeOptions) -> tuple[Loader, Choice]:
        reader = ReaderFolder.open(Path(folder).expanduser())
        choice = choose_runtime(reader, how, "own")
        return own_loader(reader, choice.runtime, Workspace().cache), choice

    @public(AnswerOptions, DataRequest)
    def answer(
        self, question: str, context: Context, *, top_k: int | None = None, passages: int | None = None
    ) -> Answer:
        """`context` is a text, or a list of passages: strings, or dicts with `text` and perhaps `id` and `title`.

        `top_k` is by default that of `load`. With `passages`, only that many are read.
        """
        return self.answer_batch([(question, context)], top_k=top_k, passages=passages)[0]

    @public(AnswerOptions, DataRequest)
    def answer_batch(
        self, pairs: Iterable[tuple[str, Context]], *, top_k: int | None = None, passages: int | None = None
    ) -> list[Answer]:
        """The answers to (question, context) pairs, in their order."""
        pipeline, threshold, blank = self._pipeline, self._pipeline.settings.no_answer_threshold, 0
        if top_k is not None:
            pipeline = pipeline.with_top_k(AnswerOptions.parse({"top_k": top_k}).top_k)
        most = None if passages is None else DataRequest.parse({"passages": passages}).passages
        questions: Iterable[Query] = (_question(number, pair, most) for number, pair in enumerate(pairs))
        if pipeline.shares_contexts:
            given = list(questions)
            questions = (given[number] for number in context_order(given))
        answers: dict[int, Answer] = {}
        for shard in pipeline.answer(cut_shards(questions), threshold=threshold):
            answers |= {int(q.id): answer.at(threshold) for q, answer in zip(shard.queries, shard.answers, strict=True)}
            blank += sum(count_blank(question.passages) for question in shard.queries)
        if blank:
            log.warning("%d passages are blank, and are not read.", blank)
        return [answers[number] for number in range(len(answers))]


def _question(number: int, pair: tuple[str, Context], most: int | None) -> Query:
    if not isinstance(pair, tuple | list) or len(pair) != 2 or not isinstance(pair[0], str):
        raise InputError(f"Item {number} is not a (question, context) pair of strings.")
    try:
        context, passages = (pair[1], ()) if isinstance(pair[1], str) else join_passages(plain_value(pair[1]), most)
        (pair[0] + context).encode()
    except UnicodeEncodeError as error:
        raise InputError(f"Item {number} holds half a surrogate pair. Decode its source as UTF-8.") from error
    except InputError as error:
        raise InputError(f"Item {number}: {error.quoted}") from error
    return Query(str(number), pair[0], context, passages=passages)
