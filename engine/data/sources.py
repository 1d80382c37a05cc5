"""Finds the files that a request names, and the set that each one holds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..utils.errors import InputError
from ..utils.progress import log
from ..utils.storage import safe_name
from .catalog import ABBREVIATIONS, Split, canonical_name, official_files, set_order
from .fetch import explain, fetch
from .formats.columns import Named
from .formats.file import DataFile
from .question import Question

SAMPLE = Path(__file__).with_name("sample")

_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".parquet")
_PACKED_SUFFIXES = (".gz", ".zip")


@dataclass(frozen=True)
class Source:
    name: str
    file: DataFile
    subset: str | None = None  # where the file holds several sets

    @property
    def path(self) -> Path:
        return self.file.path

    def questions(self) -> Iterator[tuple[str, Question]]:
        return self.file.questions(self.subset)


def find_sources(
    data: Sequence[str | Path], sets: Sequence[str], split: Split, downloads: Path, named: Named = ()
) -> tuple[list[Source], dict[str, str]]:
    """The files of `data`, or else the official ones of `split`. Also gives why any official set could not be had."""
    failures: dict[str, str] = {}
    if data:
        paths = {path.resolve(): path for item in data for path in _expand(item)}
        sources = [source for path in paths.values() for source in _sources(DataFile(path, named))]
        wanted = choose_sets(sets, [source.name for source in sources])
        sources = [source for source in sources if source.name in wanted]
    else:
        if named:
            raise InputError("--columns is for your own files, and none is given. Give --data PATH.")
        files = official_files(split)
        fetched, failures = fetch([files[name] for name in choose_sets(sets, list(files))], downloads)
        if not fetched:
            raise InputError(explain(failures))
        sources = [source for path in fetched for source in _sources(DataFile(path))]
    return sorted(sources, key=lambda source: set_order(source.name)), failures


def choose_sets(asked: Sequence[str], available: Sequence[str]) -> list[str]:
    """The available sets that were asked for under any of their names, or all of them."""
    known = {name.lower(): name for name in available}
    chosen = []
    for name in asked:
        spelled = name.strip().lower()
        match = known.get(spelled) or known.get((canonical_name(name) or ABBREVIATIONS.get(spelled, "")).lower())
        if match is None:
            raise InputError(f"--sets names '{name}', which is not among these sets: {', '.join(known.values())}.")
        chosen.append(match)
    return list(dict.fromkeys(chosen or available))


def _expand(item: str | Path) -> list[Path]:
    if item == "sample":
        return sorted(SAMPLE.glob("*.jsonl"))
    path = Path(item).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Give a path, or the word sample.")
    if not path.is_dir():
        return [path]
    entries = sorted(path.iterdir())
    found = [entry for entry in entries if entry.is_file() and _looks_like_data(entry.name)]
    if passed_over := [entry.name for entry in entries if entry not in found]:
        log.warning("Passed over in %s: %s", path, ", ".join(passed_over))
    if not found:
        raise InputError(
            f"{path}: no data file ({', '.join(_DATA_SUFFIXES)}) is directly in this folder. Name the files."
        )
    return found


def _without(name: str, suffixes: tuple[str, ...]) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(suffixes) else name


def _looks_like_data(name: str) -> bool:
    hidden = name.startswith((".", "~$"))  # the second is Excel's mark on an open file
    return not hidden and _without(name, _PACKED_SUFFIXES).lower().endswith(_DATA_SUFFIXES)


def _sources(file: DataFile) -> Iterator[Source]:
    stem = _without(_without(file.path.name, _PACKED_SUFFIXES), _DATA_SUFFIXES)
    own = (file.header.dataset or "").strip()
    for subset in file.subsets:
        if subset:
            yield Source(canonical_name(subset) or safe_name(subset), file, subset)
        else:
            yield Source(canonical_name(own) or canonical_name(stem.partition(".")[0]) or safe_name(own or stem), file)
