"""What is installed, what is imported when, and how the source keeps to its layout."""

import os
import platform
import shutil
import subprocess
import sys
import zipfile

import pytest

from qaeval.engine.backends.kernels import INSTRUCTION_SETS, ROUGH
from support.data import ROOT

PARTS = ("api", "cli", "engine", "export", "train")


def imported_by(code):
    watch = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    done = subprocess.run([sys.executable, "-c", watch + code], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


def test_importing_qaeval_loads_no_runtime():
    assert not imported_by("import qaeval") & {"torch", "onnxruntime", "numpy"}
    modules = imported_by("from qaeval import *")
    assert "qaeval.api.evaluation" in modules
    assert not modules & {"ml_dtypes", "torch", "transformers", "onnxruntime", "typer", "pandas", "pyarrow"}


def test_help_imports_no_runtime():
    modules = imported_by("from qaeval.cli import main; main(['--help'])")
    assert "typer" in modules
    assert not modules & {"torch", "transformers", "onnxruntime", "onnx", "ray", "pyarrow", "matplotlib", "scipy"}


@pytest.mark.parametrize(
    "code",
    [
        "from qaeval.cli import main; main(['run', '--reader', FOLDER, '--data', 'sample', '--limit', '2'])",
        "from qaeval.engine import Reader; Reader.load(FOLDER).answer('Who?', 'Me.')",
    ],
)
def test_running_an_exported_reader_does_not_import_torch(reader, code):
    modules = imported_by(code.replace("FOLDER", repr(str(reader("t5-gen").path))))
    assert "onnxruntime" in modules
    assert not modules & {"torch", "transformers"}


@pytest.mark.parametrize("compiler", [pytest.param(True, marks=pytest.mark.slow), False])
def test_the_wheel_holds_every_source_and_data_file_and_the_kernels_that_compile(tmp_path, compiler):
    source = tmp_path / "source"
    for part in PARTS:
        shutil.copytree(ROOT / part, source / part, ignore=shutil.ignore_patterns("__pycache__", "README.md"))
    expected = {f"qaeval/{path.relative_to(source)}" for path in source.rglob("*") if path.is_file()}
    expected |= {"qaeval/__init__.py", "qaeval/py.typed"}
    if compiler and platform.machine() == "x86_64":
        expected |= {f"qaeval/kernels/lib{name}.abi3.so" for name in (*INSTRUCTION_SETS, ROUGH)}
    shutil.copytree(ROOT / "kernels", source / "kernels", ignore=shutil.ignore_patterns("*.so"))
    for name in ("__init__.py", "py.typed", "pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    settings = {"CFLAGS": "-Werror"} if compiler else {"CC": str(tmp_path / "no-compiler")}
    subprocess.run(command, check=True, capture_output=True, env=os.environ | settings)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {name for name in names if ".dist-info" not in name and not name.endswith("/")} == expected
