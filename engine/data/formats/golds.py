"""The gold answers in one cell."""

import re

from ...utils.errors import InputError
from .answer_lists import loose_items, read_list
from .cells import Unreadable, cell_text
from .columns import Reading, Schema

_EXCEL_ERROR = re.compile(r"#(?:N/A|NAME\?|VALUE!|REF!|DIV/0!|NUM!|NULL!|SPILL!)")
_PLAIN_ASSERTION = re.compile(r"\s*(?:equals|i?contains):\s*")
_ASSERTION = re.compile(r"\s*(?:[a-z][a-z0-9-]*(?:\([\d.]+\))?:|(?:not-)?(?:is|contains)-[a-z-]+\s*$)")


def read_cell(cell: object, name: str, reading: Reading, tabular: bool, context: str, schema: Schema) -> object:
    """With a list that it spells out as a list. `name` is its column's."""
    if isinstance(cell, Unreadable):
        return next((text for text in cell.spellings if re.search(rf"\b{re.escape(text)}\b", context)), cell)
    if not isinstance(cell, str) or reading == "one-answer":
        return cell
    if _EXCEL_ERROR.fullmatch(cell) and cell not in schema.no_answer:
        raise InputError(
            f"the answer is Excel's error {cell}. Fill it in, or if it is the answer, "
            f"{schema.fix([('one-answer', name)])}."
        )
    if name.startswith("__expected"):  # promptfoo's
        if plain := _PLAIN_ASSERTION.match(cell):
            return cell[plain.end() :]
        if _ASSERTION.match(cell):
            raise InputError(
                f"'{cell[:40]}' is an assertion, and no gold answer. Of assertions, only equals, contains and "
                "icontains are read. Write the answer itself."
            )
    plural = reading != "singular"
    if tabular or plural:  # JSON and Parquet that were made from a CSV keep its cells
        cell = read_list(cell, plural)
    if not isinstance(cell, str) or (items := loose_items(cell, plural)) is None:
        return cell
    if reading == "answers":
        return items
    raise InputError(
        f"'{cell[:40]}' could be several answers or one. Write it as a JSON list, or for all such cells "
        f"{schema.fix([('answers', name), ('one-answer', name)])}."
    )


def placed_answers(cell: object, start: object, depth: int = 0) -> list[tuple[str, int | None]]:
    """Each answer in `cell` with its place in the context, where that is given."""
    if isinstance(cell, dict):
        keys = {key.strip().lower(): value for key, value in cell.items()}
        text = "text" if "text" in keys or "aliases" not in keys else "value"  # the second is TriviaQA's
        if text not in keys or isinstance(keys[text], dict) or depth > 1:
            raise InputError(
                'an answer is an object with no "text". Flatten the file, with the answers as a list of strings.'
            )
        own = placed_answers(keys[text], keys.get("answer_start"), depth + 1)
        return own + placed_answers(keys["aliases"], None, depth + 1) if "aliases" in keys else own
    if isinstance(cell, list):
        if any(isinstance(item, list) for item in cell):
            raise InputError("the answers are a list of lists. Give them as a list of strings.")
        starts = start if isinstance(start, list) and len(start) == len(cell) else [None] * len(cell)
        return [gold for item, at in zip(cell, starts, strict=True) for gold in placed_answers(item, at, depth)]
    answer = cell_text(cell, "answer")
    return [] if answer is None else [(answer, int(str(start)) if re.fullmatch(r"[0-9]{1,9}", str(start)) else None)]
