"""Every family's tiny model of the tests: on each backend against transformers on the CPU, and two updates."""

import csv
import math
import sys
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import qaeval
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.kinds.checkpoints import find_checkpoint
from qaeval.export.reader import write_reader

from .data import question_files
from .parity import compared, expected_results
from .setup import Result, Setup, attempted

_QUICK = ("deberta-v2", "gemma2")


def _trained(setup: Setup, reader: ReaderFolder) -> Result:
    out, data = setup.scratch / f"training-{reader.card.name}", question_files(setup)[0][0]
    options = {"data": data, "limit": 2, "batch_size": 1, "epochs": 1, "device": setup.device, "out": out}
    qaeval.train_reader(None, start_from=reader.path, name=reader.card.name, **options)
    with (out / "metrics.csv").open(newline="") as file:
        losses = [float(update["loss"]) for update in csv.DictReader(file)]
    if len(losses) < 2 or not all(map(math.isfinite, losses)):
        raise ValueError(f"The updates of {reader.card.name} gave the losses {losses}.")
    return {"losses": losses}


def every_family(setup: Setup) -> Iterator[Result]:
    """In the precision that a run would take. TensorRT comes last, since its builds take longest."""
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    tiny, readers = import_module("support.tiny"), []
    for name in _QUICK if setup.quick else import_module("support.every_family").EVERY_FAMILY:
        checkpoint = find_checkpoint(tiny.save(tiny.build(name), setup.scratch / "families" / name))
        readers.append(write_reader(checkpoint, setup.scratch / "tiny" / name, "cpu", "fp32"))
        yield attempted({"reader": name, "training": setup.device}, partial(_trained, setup, readers[-1]))
    expected = [expected_results(reader, tiny.VOCABULARY) for reader in readers]
    for backend in reversed(setup.backends()):
        for reader, results in zip(readers, expected, strict=True):
            yield compared(setup, reader, results, backend)
