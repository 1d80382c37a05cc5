"""The README's commands, and the ways to install that it names."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
import typer

from qaeval.api.studies.plan import read_plan
from qaeval.cli.app import app
from support.data import ROOT, mixed_questions
from support.forms import delimited, flat, grid, parquet, workbook

DISTILBERT = "distilbert/distilbert-base-cased-distilled-squad"
TINY = {
    DISTILBERT: "distilbert",
    "deepset/tinyroberta-squad2": "roberta",
    "google-t5/t5-small": "t5-gen",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "llama",
}


def block_commands(block):
    """The arguments of each qaeval command in a shell block."""
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
    return [words[1:] for words in lines if words[:1] == ["qaeval"]]


@pytest.fixture
def follow(qaeval, shared_exports, tmp_path, monkeypatch, capsys):
    """Runs the shell and Python blocks of a text in their order, as in a clone. Gives all that they print."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").symlink_to(ROOT / "docs")

    def run(text):
        printed, names = "", {}
        for language, block in re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL):
            if language == "python":
                exec(block, names)
                printed += capsys.readouterr().out
            else:
                printed += "".join(qaeval(*arguments).out for arguments in block_commands(block))
        return printed

    return run


def opening():
    return (ROOT / "README.md").read_text().partition("\n## ")[0]


def guide(name):
    return (ROOT / f"docs/guides/{name}.md").read_text()


@pytest.fixture
def small(follow, checkpoint, tmp_path):
    """As `follow`, with a tiny model under each public one's name, and with every eighth of the example's questions."""

    def run(text):
        for name, tiny in TINY.items():
            if name in text:
                shutil.copytree(checkpoint(tiny), tmp_path / name)  # a folder wins over a Hub id
        with (ROOT / "docs/questions.csv").open(encoding="utf-8", newline="") as file:
            rows = list(csv.reader(file))
        with (tmp_path / "few.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows[::8])
        return follow(text.replace("docs/questions.csv", "few.csv"))

    return run


def test_the_readme_reaches_a_choice_among_tiny_models(small, tmp_path):
    assert small(opening()).startswith("Choose ")
    assert "<h1>Choose " in (tmp_path / "report.html").read_text()


def test_the_readmes_check_passes_on_a_run(small):
    lines = re.findall(r"^qaeval check .*\n", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert "Passed" in small(f"```sh\nqaeval run --reader {DISTILBERT} --data docs/questions.csv\n{''.join(lines)}```")


@pytest.mark.parametrize(("name", "shown"), [("choosing", "area = billing"), ("retriever", "Report: report.html")])
def test_a_guide_runs_on_tiny_models(small, name, shown):
    assert shown in small(guide(name))


@pytest.mark.slow
def test_the_readme_reaches_the_choice_in_its_picture(follow):
    assert follow(opening()).startswith("Choose tinyroberta-squad2.\n")


ENDINGS = {
    "choosing": "area = billing",
    "threshold": "\nNo answer\n",
    "retriever": "Choose ",
    "ci": "Passed",
    "shipping": "\nLyon\n",
}


def test_every_guide_has_a_test():
    """That of endpoints needs a server, and is in engine/answering/test_endpoint_runs.py."""
    assert {page.stem for page in ROOT.glob("docs/guides/*.md")} == {*ENDINGS, "python", "studies", "endpoints"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ENDINGS)
def test_each_guide_runs_from_top_to_bottom(follow, name):
    assert ENDINGS[name] in follow(guide(name))


def test_the_plan_of_the_studies_guide_is_valid(tmp_path):
    (plan,) = re.findall(r"```toml\n(.*?)```", guide("studies"), re.DOTALL)
    (tmp_path / "plan.toml").write_text(plan)
    assert len(read_plan(tmp_path / "plan.toml").entries) == 3


@pytest.mark.slow
def test_the_small_study_earns_its_recommendation(follow, tmp_path):
    printed = follow(guide("studies"))
    assert "Choose tinyroberta.\n" in printed and "To do: " in printed
    sets = [entry for run in tmp_path.rglob("results.json") for entry in json.loads(run.read_text())["sets"].values()]
    assert [entry["seen_in_training"] + entry["seen_in_dev"] for entry in sets] == [0] * 4


PAGES = ("*.md", "docs/**/*.md", "benchmarks/*.md", "engine/**/*.md", "kernels/*.md", "train/*.md")


@pytest.mark.parametrize(
    "page",
    sorted(page for pattern in PAGES for page in ROOT.glob(pattern)),
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_every_command_of_the_manual_parses_and_every_link_leads_somewhere(page):
    for name, *arguments in block_commands("".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL))):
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
    for block in re.findall(r"```python\n(.*?)```", guide("python"), re.DOTALL):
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
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    (command,) = block_commands(opening().split("```")[1])
    assert run("new/bin/qaeval", *command).startswith("Choose tinyroberta-squad2.\n")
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
