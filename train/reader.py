"""Checks a training request, and runs it in its folder."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np

from ..engine.artifacts.card import CARD_FILE, Training
from ..engine.artifacts.checkpoint import Checkpoint
from ..engine.artifacts.presets import BATCH_SIZE, EPOCHS, LEARNING_RATE, SEED, get_preset
from ..engine.artifacts.seen import Seen
from ..engine.data.sets import DataRequest, QuestionSet, load_data
from ..engine.kinds import kind_of
from ..engine.kinds.checkpoints import find_backbone, find_checkpoint
from ..engine.text.template import Template
from ..engine.types import FloatPrecision
from ..engine.utils.errors import InputError
from ..engine.utils.progress import log
from ..engine.utils.storage import fingerprint, lock_folder
from ..engine.utils.workspace import Workspace, require_name
from .examples import Examples, find_examples
from .features import load_features, training_settings
from .folder import TrainingFolder
from .recipe import Keep, Recipe


def train_reader(
    preset: str | None = None,
    *,
    backbone: str | Path | None = None,
    start_from: str | Path | None = None,
    name: str | None = None,
    data: Sequence[str | Path] = (),
    sets: Sequence[str] = (),
    limit: int | None = None,
    sample: int | None = None,
    columns: str | None = None,
    dev: Sequence[str | Path] = (),
    epochs: int = EPOCHS,
    lr: float = LEARNING_RATE,
    batch_size: int = BATCH_SIZE,
    seed: int = SEED,
    template: str | None = None,
    keep: Keep = "best",
    device: str | None = None,
    precision: FloatPrecision | None = None,
    gradient_checkpointing: bool = False,
    out: str | Path | None = None,
    fresh: bool = False,
) -> Path:
    """Train a reader, and give the folder of its checkpoint. The arguments are the options of `qaeval train`.

    The same call resumes a training that was stopped, and returns at once for one that is finished.
    """
    if int(os.environ.get("RANK", 0)):
        log.setLevel(logging.ERROR)  # the first process speaks for all
    workspace, recipe = Workspace(), Recipe(epochs, lr, batch_size, seed, keep)
    request = DataRequest(data, sets, limit, sample, columns)
    start = find_start(workspace, preset, backbone, start_from, name, template)
    from ..engine.backends.pytorch.weights import load_tokenizer
    from .device import open_device
    from .trainer import Trainer, TrainingSetup

    train_device = open_device(start.card, device, precision)
    examples = find_examples(request, workspace.downloads)
    dev_data = load_data(DataRequest(dev, columns=columns), workspace.downloads) if dev else None
    dev_sets = dev_data.sets if dev_data else []
    _check_dev(dev_sets, examples)
    fingerprints = {
        "starting point": start.fingerprint,
        "data": examples.fingerprint,
        "dev data": dev_data.fingerprint if dev_data else "",
        "settings": fingerprint(recipe),
    }
    path = Path(out) if out else workspace.trainings / f"{start.card.name}-{fingerprint(fingerprints)[:10]}"
    if start.folder.resolve().is_relative_to(path.resolve()):
        raise InputError(f"--out {path} holds the checkpoint that this training starts from. Give another folder.")
    folder, main = TrainingFolder(path, fingerprints), train_device.accelerator.is_main_process
    with ExitStack() as stack:
        if main:
            stack.enter_context(lock_folder(path))
            folder.begin(fresh)
        train_device.accelerator.wait_for_everyone()
        if folder.finished:
            log.warning("%s is finished. Give --fresh to train it again.", path)
        else:
            tokenizer = load_tokenizer(start)
            features = load_features(examples, start.card, tokenizer.backend_tokenizer.to_str(), workspace.cache)
            record = Training(
                sets=examples.sets,
                data_fingerprint=examples.fingerprint,
                dev_sets={source.name: source.count for source in dev_sets},
                length=training_settings(start.card).length,
                precision=train_device.precision,
                official=examples.official,
                earlier=start.card.training,
                **msgspec.structs.asdict(recipe),
            )
            choosing = [source.inputs for source in dev_sets if keep == "best" and epochs > 1]
            seen = Seen.load(start.folder).adding([examples.inputs], choosing)
            plan = TrainingSetup(start, tokenizer, features, dev_sets, recipe, record, seen, gradient_checkpointing)
            Trainer(plan, folder, train_device).run()
        if main:
            workspace.set_trained(start.card.name, path)
    return path


def find_start(
    workspace: Workspace,
    preset: str | None,
    backbone: str | Path | None,
    start_from: str | Path | None,
    name: str | None,
    template: str | None,
    weights: bool = True,
) -> Checkpoint:
    """The weights to start from, under the card of the reader that they will become."""
    if backbone and start_from:
        raise InputError("--backbone and --from exclude each other. Give one of them.")
    if not (preset or (start_from and name)):
        raise InputError("Give --reader PRESET, or --from CHECKPOINT with --name NAME.")
    name = require_name("--name", name or preset or "")
    if template is not None:
        Template.parse(template)
    wanted = get_preset(preset) if preset else None
    source = workspace.trained().get(str(start_from), start_from)
    start = find_checkpoint(source, weights=weights) if source else None
    if preset and wanted and not (start and wanted.describes(start.card)):
        if start:
            log.info("%s is an %s reader, so it serves as a backbone.", start_from, start.card.kind)
        start = find_backbone(preset, source or backbone, weights)
    assert start
    if not (start.folder / CARD_FILE).exists():
        template = template or kind_of(start.card).trained_template
    card = msgspec.structs.replace(
        start.card,
        name=name,
        source=str(source or start.card.source),
        untrained=False,
        template=template or start.card.template,
    )
    return Checkpoint(start.folder, start.config, card, start.new_head)


def _check_dev(dev: list[QuestionSet], examples: Examples) -> None:
    if not dev:
        log.warning("With no --dev data there is no F1 to watch, and the last epoch is kept.")
    for source in dev:
        if not any(question.answers for question in source.questions()):
            raise InputError(f"--dev {source.path} has no gold answers, so it cannot give an F1. Give another file.")
        if shared := int(np.isin(source.inputs, examples.inputs).sum()):
            log.warning(
                "%d of the %d dev questions of %s are also trained on, so its F1 will read too high.",
                shared,
                source.count,
                source.name,
            )
