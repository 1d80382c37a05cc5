"""Answers that the first release got wrong. A run that a correction reaches is another job, and no other run is."""

from ..artifacts.folder import ReaderFolder
from ..data.sets import Data
from ..families import get_family
from ..text.prompts import Cutter
from ..text.settings import QUESTION_TOKENS


def corrections(reader: ReaderFolder, cutter: Cutter, data: Data) -> list[str]:
    """The names of those that change some input of this run."""
    family, found = get_family(reader.card.family), []
    if family.takes_segments(reader.config) and cutter.tokenizer.segments == family.ignored_segments_once:
        found.append("segment ids")
    if cutter.settings.question_tokens > QUESTION_TOKENS:
        texts = (question.text for source in data.sets for question in source.questions())
        long = (text for text in texts if len(text.encode()) >= QUESTION_TOKENS)  # a token is at least a byte
        if any(cutter.question_length(text) > QUESTION_TOKENS for text in long):
            found.append("long questions")
    return found
