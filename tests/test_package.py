"""What is installed, what is imported when, and which part may import which."""

import ast
import shutil
import subprocess
import sys
import zipfile

import pytest

from support.data import ROOT

PARTS = {"engine": set(), "export": {"engine"}, "train": {"engine"}, "cli": {"engine", "export", "train"}}


def imported_by(code):
    watch = "import atexit, sys; atexit.register(lambda: print(*sys.modules))\n"
    done = subprocess.run([sys.executable, "-c", watch + code], capture_output=True, text=True, check=True)
    return set(done.stdout.splitlines()[-1].split())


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


@pytest.mark.parametrize("part", PARTS)
def test_parts_import_only_the_parts_below_them(part):
    for path in (ROOT / part).rglob("*.py"):
        depth = len(path.relative_to(ROOT).parts)
        imports = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        assert {node.module.partition(".")[0] for node in imports if node.level == depth} <= PARTS[part], path


def test_the_wheel_holds_every_source_and_data_file(tmp_path):
    source = tmp_path / "source"
    for part in PARTS:
        shutil.copytree(ROOT / part, source / part, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {f"qaeval/{path.relative_to(source)}" for path in source.rglob("*") if path.is_file()}
    expected.add("qaeval/__init__.py")
    for name in ("__init__.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(command, check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist()
    assert {name for name in names if ".dist-info" not in name} == expected
