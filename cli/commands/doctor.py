"""`qaeval doctor`."""

from ...api.doctor import diagnose
from ...engine.utils.errors import RunError


def doctor() -> None:
    """Show versions, devices and usable backends, and what to install for the rest."""
    lines, faults = diagnose()
    print(*lines, sep="\n")
    if faults:
        raise RunError(" ".join(faults))
