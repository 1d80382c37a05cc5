"""`qaeval readers`."""

from ...engine.analysis.tables import Cell, Table
from ...engine.artifacts.folder import ReaderFolder
from ...engine.artifacts.presets import PRESETS
from ...engine.utils.workspace import Workspace
from ..output import show


def readers() -> None:
    """List the nine presets, and the readers in the workspace."""
    workspace = Workspace()
    rows: list[list[Cell]] = [[n, p.kind, p.backbone, p.million_parameters, p.max_length] for n, p in PRESETS.items()]
    show(Table(["Preset", "Kind", "Backbone", "Parameters (M)", "Longest input"], rows, 3))
    if rows := [[name, str(path)] for name, path in workspace.trained().items()]:
        print()
        show(f"Trained in {workspace.home}:", Table(["Reader", "Checkpoint"], rows, 2))
    rows = [
        [f.card.name, f.card.kind, f.card.source + " (untrained)" * f.card.untrained, target, str(f.path)]
        for f in map(ReaderFolder.open, workspace.readers().values())
        for target in [f"{f.graphs.target} {f.graphs.precision}" if f.graphs.files else "as each run needs"]
    ]
    print()
    if rows:
        show(f"Exported in {workspace.home}:", Table(["Reader", "Kind", "Weights", "Target", "Folder"], rows, 5))
    else:
        show(f"Exported in {workspace.home}: none. Run qaeval export.")
