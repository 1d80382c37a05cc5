"""The README's commands, and the ways to install that it names."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
import typer

from qaeval.cli.app import app
from support.data import ROOT, mixed_questions
from support.forms import delimited, flat, grid, parquet, workbook

DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"


def commands(page):
    """The qaeval commands of each of a page's shell blocks."""
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    lines = ([shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines()] for block in blocks)
    return [found for block in lines if (found := [words[1:] for words in block if words[:1] == ["qaeval"]])]


def test_the_readmes_first_commands_work_from_an_empty_folder(qaeval, shared_exports, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for arguments in commands(ROOT / "README.md")[0]:
        qaeval(*arguments)
    assert {"baseline.json", "report.html"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_every_command_of_the_manual_parses_and_every_link_leads_somewhere(page):
    for name, *arguments in (words for block in commands(page) for words in block):
        typer.main.get_command(app).commands[name].make_context(name, arguments)
    for file, _, heading in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text())):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles], heading


def test_the_python_guide_runs_from_top_to_bottom(shared_exports, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL):
        exec(block, names)
    assert min(names["span"].f1, names["t5"].f1) > 70 > names["simple"].f1
    assert names["answer"].text == "Paris"
    assert "first_sentence" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_a_new_environment_outside_the_checkout_runs_the_main_job(tmp_path, way):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    source = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        run("git", "clone", "--quiet", ROOT, "clone")
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", "clone")
        source = next(tmp_path.glob("dist/*.whl"))
    run(sys.executable, "-m", "venv", "new")
    run("new/bin/pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", source)
    assert run("new/bin/qaeval", "--version").startswith("qaeval ")
    assert "SampleShort" in run("new/bin/qaeval", "run", "--checkpoint", DISTILBERT, "--data", "sample", "--limit", "5")
    assert "Report: " in run("new/bin/qaeval", "report", "latest")
    assert "To do: " in run("new/bin/qaeval", "study", "paper-multi", "--dry-run")


@pytest.mark.slow
def test_the_lower_bounds_of_the_dependencies_run_the_main_job(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout

    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = [re.sub(r">=([\d.]+)(,<[\d.]+)?", r"==\1", requirement) for requirement in declared]
    assert all("==" in requirement.partition(";")[0] for requirement in lowest)
    run(sys.executable, "-m", "venv", "new")
    run("new/bin/pip", "install", "--quiet", *lowest, f"git+{ROOT.as_uri()}")
    (tmp_path / "mine.xlsx").write_bytes(workbook(grid(mixed_questions()[:8])))
    (tmp_path / "more.parquet").write_bytes(parquet(flat(mixed_questions()[8:12])))
    (tmp_path / "legacy.csv").write_bytes(delimited(grid()).encode("cp1252"))
    data = "--data", "mine.xlsx", "--data", "more.parquet", "--data", "legacy.csv"
    for name, options in ((DISTILBERT, ["--precision", "int8"]), ("google-t5/t5-small", [])):
        results = json.loads(run("new/bin/qaeval", "run", "--checkpoint", name, *data, *options, "--json"))
        assert results["sets"]["mine"]["f1"] > 70
    assert "Report: " in run("new/bin/qaeval", "report", tmp_path / "workspace/runs")
    assert "Significant" in run("new/bin/qaeval", "compare", "latest", "latest")
    assert "Checkpoint: " in run(
        "new/bin/qaeval", "train", "--from", DISTILBERT, "--name", "a", *data[:2], "--epochs", "1"
    )
    assert "Usage" in run("new/bin/qaeval", "data", "fetch", "--help")
    shutil.rmtree(tmp_path / "new")  # several GB
