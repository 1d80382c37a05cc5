"""A few updates of bart_e_ext, and the dev F1 that ends an epoch."""

import csv
import math
from collections.abc import Iterator
from functools import partial

import qaeval

from ..common import timed
from .data import question_files
from .models import backbone
from .setup import Result, Setup

_UPDATES = 6


def a_few_updates(setup: Setup) -> Iterator[Result]:
    files, batch_size = question_files(setup)[0], 1 if setup.quick else 32
    dev = next(file for file in files if "RACE" in file.name)
    out = setup.scratch / "training"
    options = {"data": files[0], "dev": dev, "limit": _UPDATES * batch_size, "batch_size": batch_size, "epochs": 1}
    options |= {"backbone": backbone(setup, "bart", setup.quick), "device": setup.device, "out": out}
    _, seconds = timed(partial(qaeval.train_reader, "bart_e_ext", **options))
    with (out / "metrics.csv").open(newline="") as file:
        updates = list(csv.DictReader(file))
    losses = [float(update["loss"]) for update in updates]
    if len(losses) < _UPDATES or not all(map(math.isfinite, losses)):
        raise ValueError(f"{_UPDATES} updates gave the losses {losses}.")
    figures = {"seconds": float(updates[-1]["seconds"]), "command_seconds": seconds}
    figures["dev_f1"] = float(updates[-1]["dev_f1"])
    yield {"reader": "bart_e_ext", "batch_size": batch_size, "losses": losses} | figures
