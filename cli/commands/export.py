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
        f"Parity with transformers in fp32: at most {parity.max_error:.1e} off on {parity.inputs} inputs "
        f"({parity.tolerance} allowed)",
    )
    if int8 := graphs.calibration:
        show(
            f"int8 moves a margin by about {int8.error:.3f} on {int8.inputs} inputs, so answers with one under "
            f"{int8.threshold:.2f} are checked again. To use it: qaeval run --precision int8"
        )
    show(f"Reader folder: {folder.path}")
