"""Finds the compiled CPU kernels that this machine can run."""

import ctypes
import os
import platform
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..utils.errors import InputError, flag

# Of the operators and their packed layouts, as in kernels/runtime.c. Slim folders hold graphs of these operators and
# nothing to make others from, so a new version may add operators and attributes, and must change none.
KERNEL_VERSION = 3
# The fastest comes first.
INSTRUCTION_SETS = {
    "amx": "AMX",
    "zen5": "AVX-512 of Zen 5",
    "avx512_vnni": "AVX-512 with VNNI",
    "avx512": "AVX-512",
    "avx2": "AVX2",
}
# These put a stage in bf16 before AMX's int16. Its speed is unmeasured, so it is taken only where it is asked for.
ROUGH = "amx_bf16"
ROUGHNESS = 16  # how much larger its errors are than int16's, at most
VARIABLE = "QAEVAL_KERNELS"

_FOLDER = Path(__file__).parents[2] / "kernels"
_NAMES = INSTRUCTION_SETS | {ROUGH: "AMX with bf16"}
_INSTALL = "Install qaeval again, with a C compiler"


class Kernels(NamedTuple):
    library: Path
    instruction_set: str
    rough: Path | None = None  # a library whose int16 products are quicker and less exact


def find_kernels() -> Kernels | str:
    """The fastest ones, or why there are none."""
    asked = os.environ.get(VARIABLE)
    if asked == "none":
        return f"{VARIABLE} is set to none"
    if asked and asked not in _NAMES:
        raise InputError(f"{VARIABLE}={asked} is unknown. Give {', '.join(_NAMES)} or none, or unset it.")
    if not asked:
        return _find(_FOLDER, tuple(INSTRUCTION_SETS))

    def needed(name: str) -> Kernels:
        if isinstance(found := _find(_FOLDER, (name,)), str):
            raise InputError(f"{VARIABLE}={asked} cannot be used: {found}. Unset it.")
        return found

    own = needed(asked)
    return own._replace(library=needed("amx").library, rough=own.library) if asked == ROUGH else own


def require_kernels(precision: str) -> Kernels:
    found = find_kernels()
    if isinstance(found, str):
        raise InputError(
            f"{flag('precision', precision)} is not available: {found}. Give {flag('precision', 'fp32')} to run "
            "without."
        )
    return found


@cache
def _find(folder: Path, names: tuple[str, ...]) -> Kernels | str:
    if sys.platform == "win32" or platform.machine().lower() not in ("x86_64", "amd64"):
        return f"qaeval has no kernels for {platform.system()} on {platform.machine()}"
    problem = f"qaeval's kernels were not compiled. {_INSTALL}"
    for name in names:
        for path in folder.glob(f"lib{name}.*so"):
            try:
                library = ctypes.CDLL(str(path))
            except OSError as error:
                return f"qaeval's kernels do not load ({error}). {_INSTALL}"
            if library.qaeval_kernel_version() != KERNEL_VERSION:
                return f"qaeval's kernels were compiled from another version. {_INSTALL}"
            if library.qaeval_cpu_is_supported():
                return Kernels(path, _NAMES[name])
            problem = f"this CPU has no {_NAMES[name]}"
    return problem
