"""Run as a script, on the code of a released commit: stores one of everything that a user can, in the working folder.

`commands.json` there names the commands. Those whose name starts with `half` are left unfinished.
"""

import json
from importlib import metadata
from pathlib import Path

from qaeval.cli import main
from qaeval.engine.workspace import Workspace
from qaeval.train.learner import Learner

distributions, update = metadata.distributions, Learner.update


def only_the_release(**query):
    """Today's qaeval is installed too, behind it on the path."""
    return list(distributions(**query))[:1] if query.get("name") == "qaeval" else distributions(**query)


def stopped_in_the_second_epoch(learner, rows, rate, seed):
    if seed[1] == 4:
        raise KeyboardInterrupt
    return update(learner, rows, rate, seed)


def cut_short(run):
    """As a kill leaves it. The whole run's records are kept beside the folder."""
    whole = (run / "records.jsonl").read_bytes()
    Path(f"{name}.jsonl").write_bytes(whole)
    (run / "records.jsonl").write_bytes(b"".join(whole.splitlines(keepends=True)[:7]) + b'{"set": "Mi')
    for file in (run / "results.json", *run.glob("predictions/*")):
        file.unlink()


if __name__ == "__main__":
    metadata.distributions = only_the_release
    folders = {}
    for name, command in json.loads(Path("commands.json").read_text()).items():
        stopped = name == "half training"
        Learner.update = stopped_in_the_second_epoch if stopped else update
        try:
            main(command.split())
        except SystemExit as stop:
            assert (stop.code or 0) == 130 * stopped, name
        if command.startswith("run"):
            folders[name] = str(run := Workspace().run_folder("latest").resolve())
            if name.startswith("half"):
                cut_short(run)
    Path("runs.json").write_text(json.dumps(folders))
