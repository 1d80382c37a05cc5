"""Finds the reader that a caller names: a workspace name, a folder, or a Hub id, in that order."""

import dataclasses
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from .. import engine
from ..engine.artifacts.card import Card
from ..engine.artifacts.checkpoint import Checkpoint
from ..engine.artifacts.folder import GRAPHS_FILE, MANIFEST_FILE, ReaderFolder
from ..engine.artifacts.presets import PRESETS
from ..engine.backends.choice import Choice, RuntimeOptions, choose_runtime
from ..engine.families.architecture import Config
from ..engine.kinds import kind_of
from ..engine.kinds.checkpoints import find_checkpoint
from ..engine.runtime.loading import Loader
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import as_text
from ..engine.utils.progress import log
from ..engine.utils.workspace import Workspace
from .deriving import loader_for
from .exporting import export_for_run, export_latest


class Model(NamedTuple):
    """A reader whose card is known, and whose export can wait until the options and the data have been checked."""

    card: Card
    config: Config
    export: Callable[[], ReaderFolder]
    exported: bool = False  # the caller named a reader folder or an export, and not a checkpoint
    parameters: Callable[[], int] = lambda: 0  # of a checkpoint, counted from its config with no weight read

    @classmethod
    def of(cls, folder: ReaderFolder) -> "Model":
        return cls(folder.card, folder.config, lambda: folder, exported=True)

    def named(self, name: str) -> "Model":
        """Under another name in its runs. Its export stays as it is."""
        card = msgspec.structs.replace(self.card, name=name)
        return self._replace(card=card, export=lambda: dataclasses.replace(self.export(), card=card))


def from_checkpoint(workspace: Workspace, source: str | Path) -> Model:
    found = find_checkpoint(source)
    export = partial(export_for_run, workspace, found)
    return Model(found.card, found.config, export, parameters=partial(_parameters, found))


def _parameters(checkpoint: Checkpoint) -> int:
    from ..engine.backends.pytorch.blueprint import blueprint_of

    return blueprint_of(checkpoint, kind_of(checkpoint.card).module_class()).parameters


def find_reader(workspace: Workspace, given: str | os.PathLike[str], hub: bool = False) -> Model:
    """A path object is always a folder. With `hub`, a name that nothing here has is taken for a Hub id."""
    name, path = as_text(given), Path(given).expanduser()
    exported = workspace.readers() if isinstance(given, str) else {}
    if isinstance(given, str) and workspace.trained_since_export(name):
        trained = find_checkpoint(workspace.trained()[name], name)
        return Model(trained.card, trained.config, partial(export_latest, workspace, name), exported=True)
    if name in exported:
        return Model.of(ReaderFolder.open(exported[name]))
    if path.is_dir():
        is_export = (path / MANIFEST_FILE).exists() or (path / GRAPHS_FILE).exists()
        return Model.of(ReaderFolder.open(path)) if is_export else from_checkpoint(workspace, name)
    if not isinstance(given, str):
        raise InputError(f"{path} is not a folder. Give a reader folder or a checkpoint's, or a name as a string.")
    if name in PRESETS:
        raise InputError(f"{name} has not been exported yet. Run qaeval export --reader {name}")
    if hub:
        return from_checkpoint(workspace, name)
    raise InputError(
        f"{flag('reader', name)} is neither a folder nor an exported reader "
        f"({', '.join(exported) or 'there is none'}). For a model on the Hub, give {flag('checkpoint')}."
    )


class Reader(engine.Reader):
    """Answers questions exactly as `qaeval run` does.

    `Reader.load` takes a workspace name, a reader folder, a checkpoint's folder or a Hub id. What it lacks for the
    backend and precision that are asked for is exported into the workspace. The precision is by default that of the
    export, and for a checkpoint that of `qaeval run`.
    """

    @staticmethod
    def _loader(folder: str | Path, how: RuntimeOptions) -> tuple[Loader, Choice]:
        workspace = Workspace()
        model = find_reader(workspace, folder, hub=True)
        if not model.exported:
            choose_runtime(model.card, how, parameters=model.parameters)  # what cannot run is never exported
        reader = model.export()
        choice = choose_runtime(reader, how, "exported" if model.exported else "any")
        if choice.runtime.backend == "torch" and not how.backend:
            log.warning("%s runs with torch: %s.", reader.card.name, choice.reason)
        return loader_for(workspace, reader, choice.runtime), choice
