"""`qaeval export`."""

from typing import Any

from ...api.exporting import ExportOptions, export_chosen
from ..options import takes
from ..output import show


@takes(ExportOptions)
def export(**options: Any) -> None:
    """Export a reader to ONNX, and check it against transformers."""
    folder = export_chosen(ExportOptions.parse(options))
    card, graphs, parity = folder.card, folder.graphs, folder.graphs.parity
    show(
        f"{card.name}{' (UNTRAINED)' * card.untrained}: {card.family} {card.kind}, "
        f"{folder.manifest.parameters / 1e6:,.0f} M parameters, up to {card.max_length:,} tokens, "
        f"for {graphs.target} in {graphs.precision}",
        f"Parity with transformers in {'int16' if graphs.stages else 'fp32'}: at most {parity.max_error:.1e} off on "
        f"{parity.inputs} inputs ({parity.tolerance} allowed)",
    )
    if found := graphs.calibration:
        show(
            f"{graphs.precision} moves a margin by about {found.error:.3f} on {found.inputs} inputs, so answers with "
            f"one under {found.threshold:.2f} are checked again."
            + " To use it: qaeval run --precision int8"
            * (not folder.slim)
        )
    show(f"Reader folder: {folder.path}" + ", which is slim and holds no checkpoint" * folder.slim)
