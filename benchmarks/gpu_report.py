"""Checks and times qaeval on a GPU, from a bare checkout, with no network and no weights. See docs/gpu.md.

Each stage runs in a process of its own, so that a crash or a hang costs only that stage.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
import traceback
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
SECONDS = 525  # of the nine minutes. The rest is for stopping a stage and removing its files.
# A stage's name, its function in `benchmarks.gpu`, and the share of the time that earlier stages must leave it.
STAGES = {
    "environment": ("environment.describe", 0.03),
    "parity": ("parity.against_the_cpu", 0.10),
    "families": ("families.every_family", 0.14),
    "bart_e_ext": ("speed.spans", 0.16),
    "t5_ed_gen": ("speed.generation", 0.16),
    "llama_d_gen": ("speed.decoder_only", 0.18),
    "training": ("training.a_few_updates", 0.07),
    "profile": ("profile.both_readers", 0.08),
}


def prepare(scratch: Path) -> None:
    """Make this checkout importable as qaeval, and keep the stages off the network and out of the user's workspace."""
    (scratch / "qaeval").symlink_to(ROOT)
    sys.path[:1] = [str(scratch), str(ROOT)]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*sys.path[:2], os.environ.get("PYTHONPATH")]))
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1", QAEVAL_HOME=str(scratch / "workspace"))


def in_stage(function: str, setup: dict[str, Any], parent: Connection) -> None:
    """Sends each result as it comes, and then the error if there is one."""
    from qaeval.engine.utils.errors import InputError  # importable only after `prepare`

    try:
        module, _, name = function.partition(".")
        stage = getattr(import_module(f"benchmarks.gpu.{module}"), name)
        shared = import_module("benchmarks.gpu.setup").Setup(**setup)
        if module != "environment":
            shared.backends()  # with none, it fails before any model is built
        for result in stage(shared):
            parent.send(result)
    except InputError as error:
        parent.send({"error": str(error)})
    except Exception as error:
        traceback.print_exc()
        parent.send({"error": f"{type(error).__name__}: {error}"})


def run_stage(context: Any, name: str, setup: dict[str, Any], seconds: float) -> dict[str, Any]:
    """A stage fails if one of its results has an `error`."""
    began, results, error = time.monotonic(), [], None
    receiving, sending = context.Pipe(duplex=False)
    process = context.Process(target=in_stage, args=(STAGES[name][0], setup, sending))
    process.start()
    sending.close()
    try:
        while receiving.poll(max(0, began + seconds - time.monotonic())):
            results.append(receiving.recv())
            print(f"{name}: {json.dumps(results[-1])}", flush=True)
        error = f"It was stopped after {seconds:.0f} s."
    except EOFError:
        process.join(5)
        error = f"Its process ended with code {process.exitcode}." if process.exitcode else None
    finally:
        process.kill()
        process.join(5)
    error = error or next((result["error"] for result in results if "error" in result), None)
    status = "failed" if error else "passed"
    return {"name": name, "status": status, "error": error, "seconds": time.monotonic() - began, "results": results}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where report.json goes")
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N or cpu; default: cuda")
    parser.add_argument("--quick", action="store_true", help="tiny models and few questions, to try the report")
    parser.add_argument("--stage", action="append", choices=STAGES, help="only this stage; repeat it for several")
    options = parser.parse_args()
    try:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "report.json").write_text('{"stages": []}\n')
    except OSError as error:
        parser.error(f"cannot write to --out {options.out} ({error.strerror}). Give another folder.")
    return options


def main() -> int:
    options, deadline = parse(), time.monotonic() + SECONDS
    names = [name for name in STAGES if name in (options.stage or STAGES)]
    stages: list[dict[str, Any]] = []
    with TemporaryDirectory(prefix="qaeval-report-") as scratch:
        prepare(Path(scratch))
        if options.quick:
            os.environ.setdefault("OMP_NUM_THREADS", "1")  # threads only slow tiny models
        setup = {"device": options.device, "quick": options.quick, "scratch": Path(scratch)}
        # A fork spares each stage its imports, but CUDA does not survive one.
        context = multiprocessing.get_context("forkserver" if options.device == "cpu" else "spawn")
        context.set_forkserver_preload(["benchmarks.gpu.speed", "benchmarks.gpu.parity"])
        for number, name in enumerate(names):
            reserved = SECONDS * sum(STAGES[later][1] for later in names[number + 1 :])
            stages.append(run_stage(context, name, setup, deadline - time.monotonic() - reserved))
            report = {"device": options.device, "quick": options.quick, "stages": stages}
            (options.out / "report.part").write_text(json.dumps(report, indent=2) + "\n")
            (options.out / "report.part").replace(options.out / "report.json")
    for stage in stages:
        print(f"{stage['name']} {stage['status']} in {stage['seconds']:.0f} s. {stage['error'] or ''}".strip())
    print(f"The report is {options.out / 'report.json'}.")
    return int(any(stage["error"] for stage in stages))


if __name__ == "__main__":
    sys.exit(main())
