"""Lists the packages, and compiles the CPU kernels once for each instruction set. The rest is in pyproject.toml.

The kernels are optional: with no compiler, or on another architecture, the install succeeds without them.
"""

from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

PARTS = ("api", "cli", "engine", "export", "train")
PACKAGE_DATA = {
    "qaeval": ["py.typed"],
    "qaeval.api.studies": ["plans/*"],
    "qaeval.engine.analysis": ["paper_f1.csv"],
    "qaeval.engine.analysis.report": ["page.*"],
    "qaeval.engine.data": ["official.csv", "sample/*"],
}
FLAGS = ["-std=c11", "-O2", "-g0", "-Wall", "-Wextra", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
_AVX2 = ["-mavx2", "-mfma"]
_AVX512 = [*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512vl", "-mavx512dq"]
_VNNI = [*_AVX512, "-mavx512vnni"]
_AMX = [*_VNNI, "-mamx-tile", "-mamx-int8"]


def _defined(bits: int, *switches: str) -> list[str]:
    names = ("VNNI", "AMX", "BF16", "WINOGRAD")
    return [f"-DVECTOR_BITS={bits}", *(f"-D{name}={int(name in switches)}" for name in names)]


INSTRUCTION_SETS = {
    "avx2": [*_defined(256, "WINOGRAD"), *_AVX2],
    "avx512": [*_defined(512), *_AVX512],
    "avx512_vnni": [*_defined(512, "VNNI"), *_VNNI],
    "zen5": [*_defined(512, "VNNI", "WINOGRAD"), *_VNNI],
    "amx": [*_defined(512, "VNNI", "AMX"), *_AMX],
    "amx_bf16": [*_defined(512, "VNNI", "AMX", "BF16"), *_AMX, "-mamx-bf16"],
}


class BuildInTurn(build_ext):
    """The libraries share their sources, and so the names of their object files."""

    def build_extensions(self) -> None:
        self.parallel = None
        super().build_extensions()


class WithoutThisFile(build_py):
    """The package's folder is the repository's root, so this file would count as one of its modules."""

    def find_package_modules(self, package: str, package_dir: str) -> list[tuple[str, str, str]]:
        return [found for found in super().find_package_modules(package, package_dir) if found[1] != "setup"]


def _files(pattern: str) -> list[str]:
    return sorted(path.as_posix() for path in Path("kernels").glob(pattern))


if __name__ == "__main__":
    # The folders sit at the top level and install under one namespace, clear of a user's own train.py.
    inner = (path.parent for part in PARTS for path in Path(part).rglob("__init__.py"))
    setup(
        packages=["qaeval", *sorted(".".join(("qaeval", *folder.parts)) for folder in inner)],
        package_dir={"qaeval": "."},
        package_data=PACKAGE_DATA,
        include_package_data=False,
        ext_modules=[
            Extension(
                f"qaeval.kernels.lib{name}",
                _files("*.c"),
                depends=_files("*.h"),
                extra_compile_args=FLAGS + flags,
                libraries=["m"],
                optional=True,
                py_limited_api=True,  # they use nothing of Python, so one wheel serves every version
            )
            for name, flags in INSTRUCTION_SETS.items()
        ],
        cmdclass={"build_ext": BuildInTurn, "build_py": WithoutThisFile},
        options={"bdist_wheel": {"py_limited_api": "cp311"}},
    )
