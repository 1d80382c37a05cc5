"""Checks a training request, and runs it in its folder."""

import dataclasses
import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ..engine.artifacts.card import CARD_FILE, Training
from ..engine.artifacts.checkpoint import Checkpoint
from ..engine.artifacts.presets import ANSWER_TOKENS, get_preset
from ..engine.artifacts.seen import SEEN_FILE, Seen
from ..engine.data.sets import QuestionSet, load_data
from ..engine.kinds import kind_of
from ..engine.kinds.checkpoints import find_backbone, find_checkpoint
from ..engine.utils.errors import InputError, flag
from ..engine.utils.progress import log
from ..engine.utils.spelling import public
from ..engine.utils.storage import fingerprint, lock_folder
from ..engine.utils.workspace import Workspace, require_name
from .examples import TrainingData
from .features import load_features, training_settings
from .folder import TrainingFolder
from .options import TrainOptions


@public(TrainOptions, reader="preset")
def train_reader(preset: str | None = None, **options: Any) -> Path:
    """Train a reader, and give the folder of its checkpoint. The keywords are the options of `qaeval train`.

    The same call resumes a training that was stopped, and returns at once for one that is finished.
    """
    return run_training(preset, TrainOptions.parse(options), TrainingData())


def run_training(preset: str | None, options: TrainOptions, data: TrainingData) -> Path:
    if int(os.environ.get("RANK", 0)):
        log.setLevel(logging.ERROR)  # the first process speaks for all
    workspace, recipe = Workspace(), options.recipe
    start = find_start(workspace, preset, options)

    from ..engine.backends.pytorch.weights import load_tokenizer
    from .device import open_device
    from .trainer import Trainer, TrainingSetup

    train_device = open_device(start.card, options.device, options.precision)
    examples = data.examples(options)
    dev_data = load_data(options.dev_request, data.files) if options.dev else None
    seen = Seen.load(start.folder_with(SEEN_FILE)).adding([examples.inputs], [])
    dev_sets = [_held_out(source, seen.trained) for source in dev_data.sets] if dev_data else []
    if not dev_sets:
        log.warning(f"With no {flag('dev')} data there is no F1 to watch, and the last epoch is kept.")
    fingerprints = {
        "starting point": start.fingerprint,
        "data": examples.fingerprint,
        "dev data": " ".join(dev_data.fingerprints.values()) if dev_data else "",
        "settings": fingerprint(recipe),
    }
    path = options.out or workspace.trainings / f"{start.card.name}-{fingerprint(fingerprints)[:10]}"
    if any(folder.resolve().is_relative_to(path.resolve()) for folder in start.folders):
        raise InputError(
            f"{flag('out', path)} holds the checkpoint that this training starts from. Give another folder."
        )
    folder, main = TrainingFolder(path, fingerprints), train_device.accelerator.is_main_process
    with ExitStack() as stack:
        if main:
            stack.enter_context(lock_folder(path))
            folder.begin(options.fresh)
        train_device.accelerator.wait_for_everyone()
        if folder.finished:
            log.warning(f"%s is finished. Give {flag('fresh')} to train it again.", path)
        else:
            tokenizer = load_tokenizer(start, kind_of(start.card).takes_chat)
            features = load_features(examples, start.card, tokenizer, workspace.cache)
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
            choosing = [source.inputs for source in dev_sets if recipe.keep == "best" and recipe.epochs > 1]
            seen = seen.adding([], choosing)
            if preset and kind_of(start.card).output == "text":  # also on another backbone than the preset's own
                card = msgspec.structs.replace(start.card, defaults={"max_answer_tokens": ANSWER_TOKENS})
                start = dataclasses.replace(start, card=card)
            plan = TrainingSetup(
                start, tokenizer, features, dev_sets, recipe, record, seen, options.gradient_checkpointing
            )
            Trainer(plan, folder, train_device).run()
        if main:
            workspace.set_trained(start.card.name, path)
    return path


def find_start(workspace: Workspace, preset: str | None, options: TrainOptions, weights: bool = True) -> Checkpoint:
    """The weights to start from, under the card of the reader that they will become."""
    backbone, start_from, template = options.backbone, options.start_from, options.template
    if not (preset or ((start_from or backbone) and options.name)):
        raise InputError(
            f"Give {flag('reader', 'PRESET')}. Or give {flag('name', 'NAME')}, with {flag('backbone', 'MODEL')} or "
            f"{flag('from', 'CHECKPOINT')}."
        )
    name = require_name("name", options.name or preset or "")
    wanted = get_preset(preset) if preset else None
    source = workspace.trained().get(str(start_from), start_from)
    start = find_checkpoint(source, weights=weights) if source else None
    if preset and wanted and not (start and wanted.describes(start.card)):
        if start:
            log.info("%s is an %s reader, so it serves as a backbone.", start_from, start.card.kind)
        start = find_backbone(preset, source or backbone, weights)
    start = start or find_backbone(None, backbone, weights)
    if not (start.folder / CARD_FILE).exists():
        template = template or kind_of(start.card).trained_template
    card = msgspec.structs.replace(
        start.card,
        name=name,
        source=str(source or start.card.source),
        revision=msgspec.UNSET if source and Path(source).expanduser().is_dir() else start.card.revision,
        untrained=False,
        template=template or start.card.template,
        defaults=msgspec.UNSET,  # they were measured with other weights
    )
    return dataclasses.replace(start, card=card)


def _held_out(dev: QuestionSet, trained: np.ndarray) -> QuestionSet:
    """Without the questions that are trained on, whose F1 would favour the epoch that has them by heart."""
    gold = np.array([question.has_gold for question in dev.questions()], bool)
    if not gold.any():
        raise InputError(
            f"{flag('dev', dev.source.table)} has no gold answers, so it cannot give an F1. Give another file."
        )
    shared = np.isin(dev.inputs, trained)
    if not (gold & ~shared).any():
        log.warning("%s is trained on, so its F1 shows only how well the reader remembers it.", dev.name)
        return dev
    if shared.any():
        log.warning(
            "%d of the %d dev questions of %s are also trained on, so its F1 leaves them out.",
            *(shared.sum(), dev.count, dev.name),
        )
    return dev.part(np.flatnonzero(~shared).tolist())
