"""AnswerOptions that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..engine.text.settings import Length
from ..engine.types import Precision
from ..engine.utils.errors import InputError

_DATA = "Data"

DataPaths = Annotated[
    list[str] | None,
    Option(
        "--data",
        metavar="PATH",
        help="A file, a folder, or the word sample. Repeat for several. Default: the official files.",
        rich_help_panel=_DATA,
    ),
]
Sets = Annotated[str | None, Option(metavar="A,B", help="Only these sets.", rich_help_panel=_DATA)]
Limit = Annotated[int | None, Option(metavar="N", help="Each set's first N questions.", rich_help_panel=_DATA)]
Sample = Annotated[int | None, Option(metavar="N", help="A seeded random N of each set.", rich_help_panel=_DATA)]
Columns = Annotated[
    str | None,
    Option(
        metavar="ROLE=NAME,...",
        help="Columns with unusual names, as in question=Q,context=C,answer=A.",
        rich_help_panel=_DATA,
    ),
]

CheckpointName = Annotated[
    str | None,
    Option("--checkpoint", metavar="ID_OR_DIR", help="A transformers checkpoint, on the Hub or in a folder."),
]
Backbone = Annotated[str | None, Option(metavar="ID_OR_DIR", help="Another pretrained model of the preset's family.")]
PrecisionName = Annotated[
    Precision | None,
    Option("--precision", help="Default: fp32 on a CPU, where int8 is faster; on a GPU fp16, or bf16 for T5."),
]
TemplateText = Annotated[
    str | None, Option("--template", metavar="TEXT", help="The input, as in 'question: {question} context: {context}'.")
]
Out = Annotated[Path | None, Option(metavar="DIR", help="Write here, not into the workspace.")]
Fresh = Annotated[bool, Option("--fresh", help="Start over, replacing qaeval's own files in the folder.")]
Json = Annotated[bool, Option("--json", help="Print JSON, not a table.")]


def split_sets(sets: str | None) -> list[str]:
    return [] if sets is None else [name.strip() for name in sets.strip().removesuffix(",").split(",")]


def parse_length(text: str) -> Length:
    if text.lower() == "full":
        return "full"
    try:
        return int(text)
    except ValueError:
        raise InputError(f"--length {text} is not a length. Give 512, 1024, full or a number of tokens.") from None
