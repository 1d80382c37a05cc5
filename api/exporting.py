"""The workflow of `export`, and the exports that `run` makes on the fly."""

import glob
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path

from ..engine.artifacts.checkpoint import Checkpoint
from ..engine.artifacts.folder import GRAPH_VERSIONS, ReaderFolder, verify
from ..engine.artifacts.presets import PRESETS
from ..engine.backends.choice import RuntimeOptions, choose_runtime
from ..engine.kinds.checkpoints import find_backbone, find_checkpoint
from ..engine.runtime.loading import Loader, require_current
from ..engine.text.settings import DEFAULT_LENGTH, AnswerOptions, Length, parse_length
from ..engine.types import Precision, Target
from ..engine.utils.errors import InputError, flag
from ..engine.utils.options import option
from ..engine.utils.progress import log
from ..engine.utils.storage import cache_lock
from ..engine.utils.threads import meanwhile
from ..engine.utils.workspace import Workspace, require_name
from ..export.reader import export_precision, with_defaults, write_reader
from ..export.support import can_trace
from ..train.options import backbone_option


@dataclass(frozen=True)
class ExportOptions(AnswerOptions):
    """The options that shape answers become the reader's defaults."""

    length: Length | None = option(None, "Tokens in one model input. Default: as in run.", "N|full", parse=parse_length)
    reader: str | None = option(None, "A preset or a trained reader; with --checkpoint, the name to give it.", "NAME")
    backbone: str | None = backbone_option()
    checkpoint: str | None = option(None, "A transformers checkpoint, on the Hub or in a folder.", "ID_OR_DIR")
    target: Target = option("cpu", "What will run the graphs. run derives the others when it needs them.")
    precision: Precision | None = option(
        None,
        "Default: fp32 for a CPU. For a GPU fp16, or bf16 for T5, ModernBERT and chat models. int16 needs --slim.",
    )
    out: Path | None = option(None, "Write here, not into the workspace.", "DIR")
    slim: bool = option(False, "Write only what this target and precision need, for shipping. Needs --out.")


def export_chosen(options: ExportOptions) -> ReaderFolder:
    workspace = Workspace()
    if options.slim and not options.out:
        raise InputError(
            f"{flag('slim')} writes a folder to ship, and the workspace keeps full exports. Give {flag('out', 'DIR')}."
        )
    checkpoint = _choose_checkpoint(workspace, options.reader, options.backbone, options.checkpoint)
    checkpoint = with_defaults(checkpoint, options)
    return _export(workspace, checkpoint, options.target, options.precision, options.out, options.slim)


def _choose_checkpoint(
    workspace: Workspace, reader: str | None, backbone: str | None, checkpoint: str | None
) -> Checkpoint:
    if backbone and (checkpoint or not reader):
        raise InputError(
            f"{flag('backbone')} goes with {flag('reader', 'PRESET')}. For a trained model, give {flag('checkpoint')} "
            "alone."
        )
    if reader:
        require_name("reader", reader)
    if checkpoint:
        found = find_checkpoint(checkpoint, reader)
        preset = PRESETS.get(reader or "")
        if preset and not preset.describes(found.card):
            raise InputError(
                f"{checkpoint} is a {found.card.family} {found.card.kind} reader, which {reader} is not. Give another "
                f"name with {flag('reader')}, or none."
            )
        return found
    if not reader:
        raise InputError(f"Nothing to export. Give {flag('reader', 'NAME')} or {flag('checkpoint', 'ID_OR_DIR')}.")
    trained = workspace.trained()
    if reader in trained and not backbone:
        return find_checkpoint(trained[reader], reader)
    if reader not in PRESETS:
        raise InputError(
            f"{flag('reader', reader)} is not a preset or a trained reader: {', '.join(PRESETS | trained)}."
        )
    found = find_backbone(reader, backbone)
    log.warning(
        "Exporting the backbone %s, marked untrained: good for timing, not for scores. To train it: "
        "qaeval train --reader %s",
        found.card.source,
        reader,
    )
    return found


def _export(
    workspace: Workspace,
    checkpoint: Checkpoint,
    target: Target,
    precision: Precision | None,
    out: Path | None,
    slim: bool = False,
) -> ReaderFolder:
    """Export to `out`, or else into the workspace, where `run` finds it by name."""
    if out is None:
        began = time.time()
        folder = cached_export(workspace, checkpoint, target, precision)
        workspace.set_reader(checkpoint.card.name, folder.path, began)
    else:
        folder = _write(checkpoint, out, target, precision, slim=slim)
    if target != "cpu":
        _try_on_gpu(workspace, folder)
    return folder


def export_latest(workspace: Workspace, name: str) -> ReaderFolder:
    """The export of the latest training of `name`, for the target that the reader had."""
    exported = ReaderFolder.open(workspace.readers()[name]) if name in workspace.readers() else None
    checkpoint = find_checkpoint(workspace.trained()[name], name)
    if exported and exported.manifest.checkpoint == checkpoint.fingerprint:
        return exported
    stored, own = (exported and exported.card.defaults) or {}, checkpoint.card.defaults or {}
    if given := [option for option, value in stored.items() if value != own.get(option)]:
        raise InputError(
            f"{name} has been trained again since it was exported with {', '.join(given)}. Export it with the "
            f"settings that suit the new weights: qaeval export --reader {name}"
        )
    log.warning("%s has no export of its latest checkpoint, so one is made now.", name)
    if exported and exported.graphs.files:
        return _export(workspace, checkpoint, exported.graphs.target, exported.graphs.precision, None)
    began, folder = time.time(), export_for_run(workspace, checkpoint)
    workspace.set_reader(name, folder.path, began)
    return folder


def _try_on_gpu(workspace: Workspace, folder: ReaderFolder) -> None:
    """Where this machine can run the graphs, build TensorRT's plans and replay the probes."""
    try:
        runtime = choose_runtime(folder, RuntimeOptions(), "own").runtime
    except InputError as error:
        later = "The plans will be built" if folder.graphs.target == "tensorrt" else "A GPU will check the graphs"
        log.info("%s at the first run, as this machine cannot run them. (%s)", later, error)
        return
    Loader(folder, folder.path, runtime, workspace.cache).backend(DEFAULT_LENGTH, streams=1)
    log.info("On %s the graphs give the CPU's results.", runtime.device)


def export_for_run(workspace: Workspace, checkpoint: Checkpoint) -> ReaderFolder:
    """It holds no graphs, since each run derives those of its own backend and precision."""
    if not any(workspace.exports.glob(f"{glob.escape(checkpoint.card.name)}-*")):  # so it is new, whatever its hash
        with meanwhile(lambda: checkpoint.fingerprint):
            from ..export import source  # noqa: F401  (importing torch leaves a core idle)
    folder = cached_export(workspace, checkpoint, "cpu", "fp32", needs_graphs=False)
    return replace(folder, card=checkpoint.card)  # an earlier commit with the same files may have made the export


def cached_export(
    workspace: Workspace, checkpoint: Checkpoint, target: Target, precision: Precision | None, needs_graphs: bool = True
) -> ReaderFolder:
    precision = export_precision(precision, checkpoint.card, target)
    name = f"{checkpoint.card.name}-{target}-{precision}-v{GRAPH_VERSIONS[target]}-{checkpoint.fingerprint}"
    path = workspace.exports / name
    with cache_lock(path):
        if path.exists():
            try:
                folder = ReaderFolder.open(path)
                verify(path, folder.manifest.files | folder.graphs.files)
                require_current(folder)
                if folder.graphs.files or not (needs_graphs or can_trace(checkpoint.card)):
                    return folder
            except InputError:
                log.warning("The export in %s is damaged or outdated, so it is made anew.", path)
                shutil.rmtree(path)
        workspace.set_origin(path, checkpoint.folder)
        return _write(checkpoint, path, target, precision, needs_graphs=needs_graphs)


def _write(checkpoint: Checkpoint, out: Path, target: Target, precision: Precision | None, **how: bool) -> ReaderFolder:
    log.info("Exporting %s from %s.", checkpoint.card.name, checkpoint.card.source)
    began = time.perf_counter()
    folder = write_reader(checkpoint, out, target, precision, **how)
    log.info("Exported and checked in %.1f s.", time.perf_counter() - began)
    return folder
