"""Prints a study's steps, with what they are estimated to take."""

from ..tables import print_lines, print_table
from .work import Study


def _duration(seconds: float) -> str:
    unit, size = next(((u, s) for u, s in (("days", 86400), ("h", 3600), ("min", 60)) if seconds >= 2 * s), ("s", 1))
    return f"{max(1, round(seconds / size)):,} {unit}"


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


def print_steps(study: Study) -> None:
    rows = [
        [
            step.action,
            step.subject,
            *((_duration(step.cost.seconds), _size(step.cost.bytes)) if step.cost else ("done", "")),
        ]
        for step in study.steps
    ]
    print_table(["Step", "Reader", "Time", "Disk"], rows, text_columns=2)
    print_lines(*dict.fromkeys(study.outline.remarks), *study.plan.notes)
    if left := sum(step.cost is not None for step in study.steps):
        needs = (
            f"about {_duration(study.cost.seconds)} and {_size(study.cost.bytes)} of the {_size(study.free_bytes)} free"
        )
        print_lines(f"To do: {left} of {len(rows)} steps, in {needs}.", study.estimator.basis)
    else:
        print("Every step has been done. One whose weights or data have changed since is done again.")
