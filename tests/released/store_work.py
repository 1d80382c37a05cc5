"""Makes the fixture of a released commit: one of everything that a user can store, written by that commit's own code.

Run `python tests/released/store_work.py COMMIT` once for each release, and commit the archive beside this file.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).parent
TRAIN = "train --reader roberta --backbone roberta --data train.jsonl --epochs 2 --batch-size 4 --precision fp32"
COMMANDS = {
    "training": f"{TRAIN} --name tuned",
    "half training": f"{TRAIN} --name stopped",
    "named export": "export --reader tuned",
    "span export": "export --checkpoint bert --precision int8 --out span-int8",
    "generative export": "export --checkpoint t5-gen --out generative",
    "GPU export": "export --checkpoint t5-gen --target cuda --precision fp32 --out for-gpu",
    "segment export": "export --checkpoint bert-xlmr --out segments",
    "two-segment export": "export --checkpoint roberta-2 --out two-segments",
    "export without segments": "export --checkpoint roberta-bert --out no-segments",
    "half run": "run --reader span-int8 --precision fp32 --data mine.jsonl --out half",
    "half run in the workspace": "run --reader tuned --precision fp32 --data mine.jsonl",
    "run": "run --reader generative --precision fp32 --length 512 --max-answer-tokens 16 --data mine.jsonl --out done",
    "run with segments": "run --reader segments --precision fp32 --data mine.jsonl --out segmented",
    "baseline": "check done --save-baseline baseline.json",
    "scores": "score --data mine.jsonl --predictions done/predictions/Mine.json --out scored",
    "study": "study plan.toml",
}
PLAN = """
[run]
data = "mine.jsonl"
length = [300, "full"]

[[readers]]
checkpoint = "bert"
run = { precision = "int8", no-recheck = true, span_score = "prob" }
"""
KEPT_RECORDS = 7  # of a run that is left unfinished


def write_inputs(folder):
    from support import tiny
    from support.data import mixed_questions, sample_questions, write_mrqa

    bert = {"hidden_size": 16, "num_hidden_layers": 1, "intermediate_size": 16}
    for name, model, family, sizes in (
        ("bert", "bert", "bert", bert),
        ("roberta", "roberta", "roberta", bert),
        ("t5-gen", "t5-gen", "t5", {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1}),
        ("bert-xlmr", "bert", "xlm-roberta", bert),
        ("roberta-2", "roberta", "roberta", bert | {"type_vocab_size": 2}),
        ("roberta-bert", "roberta", "bert", bert | {"type_vocab_size": 2}),
    ):
        built = tiny.build(model, **sizes)
        for weight in built.parameters():
            weight.data = (weight.data * 16).round() / 16  # so that the archive is small
        built.save_pretrained(folder / name)
        tiny.tokenizer_for(family).save_pretrained(folder / name)
    write_mrqa(folder / "mine.jsonl", mixed_questions())
    write_mrqa(folder / "train.jsonl", sample_questions("short")[:9], split="train")
    (folder / "plan.toml").write_text(PLAN)


def run_commands():
    """In the released code's process. A command whose name starts with `half` is left as a kill leaves it."""
    from importlib import import_module, metadata

    from qaeval.cli import main

    installed = metadata.distributions  # today's qaeval is there too, behind the release on the path
    metadata.distributions = lambda **query: list(installed(**query))[: 1 if query.get("name") == "qaeval" else None]
    try:
        step = import_module("qaeval.train.step").TrainStep
    except ImportError:
        step = import_module("qaeval.train.learner").Learner
    update = step.update

    def stopped_in_the_second_epoch(self, rows, rate, seed):
        if seed[1] == 4:
            raise KeyboardInterrupt
        return update(self, rows, rate, seed)

    for name, command in COMMANDS.items():
        step.update = stopped_in_the_second_epoch if name == "half training" else update
        try:
            main(command.split())
        except SystemExit as stop:
            assert (stop.code or 0) == 130 * (name == "half training"), name
        if name.startswith("half run"):
            run = "workspace" / Path(json.loads(Path("workspace/runs/latest.json").read_text())["folder"])
            whole = Path(shutil.copy(run / "records.jsonl", f"{name}.jsonl")).read_bytes().splitlines(keepends=True)
            (run / "records.jsonl").write_bytes(b"".join(whole[:KEPT_RECORDS]) + b'{"set": "Mi')
            for file in (run / "results.json", *run.glob("predictions/*")):
                file.unlink()


def anonymous(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return entry


def store(commit):
    with TemporaryDirectory() as scratch:
        code, folder = Path(scratch, "code/qaeval"), Path(scratch, "work")
        code.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", code], input=subprocess.check_output(["git", "archive", commit]), check=True)
        (code / "__init__.py").touch()
        if not (code / "engine/utils/version.py").exists():  # release 0.1 asked the installer for its version
            (code.parent / "qaeval-0.1.0.dist-info").mkdir()
            (code.parent / "qaeval-0.1.0.dist-info/METADATA").write_text("Name: qaeval\nVersion: 0.1.0\n")
        write_inputs(folder)
        variables = {"QAEVAL_HOME": "workspace", "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(code.parent)}
        subprocess.run([sys.executable, Path(__file__).resolve()], cwd=folder, env=os.environ | variables, check=True)
        for unneeded in ("workspace/cache", "workspace/studies/plan/tables"):
            shutil.rmtree(folder / unneeded)
        with tarfile.open(HERE / f"{commit[:7]}.tar.xz", "w:xz", preset=9) as archive:
            archive.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    sys.path.append(str(HERE.parent))
    store(sys.argv[1]) if sys.argv[1:] else run_commands()
