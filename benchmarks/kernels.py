"""Where one core's time goes in each CPU precision, and the dense products' share of that core's peak."""

import argparse
import ctypes
import json
import os
import runpy
import shlex
import subprocess
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx_ir as ir

from qaeval.api.deriving import loader_for
from qaeval.engine.analysis.tables import Table
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.backends import sessions
from qaeval.engine.backends.choice import Runtime
from qaeval.engine.backends.kernels import require_kernels
from qaeval.engine.backends.onnx_cpu import cpu_backend
from qaeval.engine.data.question import Question
from qaeval.engine.data.request import DataRequest
from qaeval.engine.data.sets import load_data
from qaeval.engine.kinds import kind_of
from qaeval.engine.runtime.pipeline import Pipeline
from qaeval.engine.text.settings import AnswerOptions
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.types import Precision
from qaeval.engine.utils.workspace import Workspace

from .common import exported, launch, timed

ROOT = Path(__file__).parents[1]
PRECISIONS: tuple[Precision, ...] = ("fp32", "int16", "int8")
_PARTS = {
    "dense products": ("MatMul", "FusedMatMul", "Gemm", "Int16Linear", "Int8Linear"),
    "sparse products": ("Loop", "SparseLinear"),
    "attention": ("MultiHeadAttention", "Attention"),
}


def peaks(scratch: Path) -> dict[str, float]:
    """Operations a second of the products' inner instructions, on registers."""
    setup, name = runpy.run_path(str(ROOT / "setup.py")), require_kernels("int16").library.name[3:].partition(".")[0]
    flags = [*setup["FLAGS"], *setup["INSTRUCTION_SETS"][name], "-shared", "-fPIC", "-o", scratch / "peak.so"]
    subprocess.run([*shlex.split(os.environ.get("CC", "cc")), *flags, ROOT / "benchmarks/peak.c"], check=True)
    library, rates = ctypes.CDLL(str(scratch / "peak.so")), {}
    for precision in PRECISIONS:
        library_function = library[precision]
        library_function.restype = ctypes.c_double
        rates[str(precision)] = max(count / seconds for count, seconds in (timed(library_function) for _ in range(9)))
    return rates


def profile(reader: ReaderFolder, precision: Precision, questions: list[Question], scratch: Path) -> Counter[str]:
    """Seconds by part, with no re-check, and the count of input tokens."""
    stage = loader_for(Workspace(), reader, Runtime("onnx", "cpu", precision)).stages[0]
    kind, opened = kind_of(reader.card), list[Any]()

    def session(path: Path, threads: int) -> Any:
        options = sessions.session_options(1, stage.kernels.library if stage.kernels else None)
        options.enable_profiling, options.profile_file_prefix = True, str(scratch / path.name)
        opened.append(sessions.start_session(path, options))
        return opened[-1]

    assert stage.folder
    backend = cpu_backend(kind.graph_files(stage.folder, precision), reader.card, 1, session=session)
    settings = kind.resolve(AnswerOptions(), reader.card)
    pipeline = Pipeline.on(backend, reader.card, stored_tokenizer(reader.path), settings)
    pipeline.warm_up()
    (shard,), seconds = timed(lambda: list(pipeline.answer([questions])))
    spent: Any = Counter({"all": seconds, "tokens": shard.work.tokens})
    events = json.loads(Path(opened[0].end_profiling()).read_text())
    runs = [event for event in events if event["name"] == "model_run"][1:]
    busy_until = runs[0]["ts"]
    for event in sorted(events, key=lambda event: (event["ts"], -event["dur"])):
        if event["cat"] == "Node" and event["ts"] >= busy_until:  # a loop's own nodes count as the loop
            busy_until = event["ts"] + event["dur"]
            part = next((part for part, names in _PARTS.items() if event["args"]["op_name"] in names), "other nodes")
            spent[part] += event["dur"] / 1e6
    spent["decoder and host"] = seconds - sum(spent[part] for part in (*_PARTS, "other nodes"))
    return spent


def dense_weights(reader: ReaderFolder) -> int:
    """Those that each input token meets."""
    nodes = ir.load(kind_of(reader.card).graph_files(reader.path)[0]).graph
    matrices = (node.inputs[1] for node in nodes if node.op_type == "MatMul")
    return sum(matrix.const_value.size for matrix in matrices if matrix and matrix.const_value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="*", default=["deepset/roberta-base-squad2", "google-t5/t5-base"])
    parser.add_argument("--data", action="append", default=[], help="default: QAEVAL_DATA, or the official files")
    parser.add_argument("--set", default="SQuAD")
    parser.add_argument("--sample", type=int, default=32)
    options = parser.parse_args()
    questions = list(load_data(DataRequest(options.data, [options.set], sample=options.sample)).sets[0].questions())
    parts = [*_PARTS, "other nodes", "decoder and host", "all"]
    with TemporaryDirectory() as scratch:
        for checkpoint in options.checkpoints:
            reader, rows = exported(checkpoint), list[list[Any]]()
            for precision in PRECISIONS:
                spent, peak = profile(reader, precision, questions, Path(scratch)), peaks(Path(scratch))[precision]
                rate = 2 * dense_weights(reader) * spent["tokens"] / spent["dense products"]
                times = (f"{1000 * spent[part] / len(questions):.1f}" for part in parts)
                rows.append([precision, *times, f"{rate / 1e9:.0f}", f"{peak / 1e9:.0f}", f"{rate / peak:.0%}"])
            print(f"\n{checkpoint} with {require_kernels('int16').instruction_set}, in ms a question")
            print(Table(["", *parts, "dense GOP/s", "peak", "share"], rows).text())


if __name__ == "__main__":
    launch(main)
