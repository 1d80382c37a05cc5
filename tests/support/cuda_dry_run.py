"""Run as a script over the idle CUDA libraries: opens each reader folder on the product's CUDA backend, and
prints where ONNX Runtime placed the nodes and the trace of its kernels, graphs and waits."""

import itertools
import json
import os
import sys
from pathlib import Path

import numpy as np

from qaeval.engine.artifacts.card import CARD_FILE, Card
from qaeval.engine.artifacts.folder import GRAPHS_FILE, Graphs
from qaeval.engine.backends.causal.row import Chunk
from qaeval.engine.backends.choice import RuntimeOptions, choose_runtime
from qaeval.engine.backends.gpu import onnx_program
from qaeval.engine.backends.protocol import BackendConfig
from qaeval.engine.kinds import kind_of
from qaeval.engine.types import Batch
from qaeval.engine.utils.gpus import find_gpus
from qaeval.engine.utils.storage import read_document

plain_options = onnx_program.session_options


def recording_options():
    options = plain_options()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def zeros(rows, width):
    return Batch(np.zeros(rows * width, np.int32), np.tile(np.int32([width, 2, width - 1, 2]), (rows, 1)))


def dry_run(source, folder):
    card, graphs = read_document(source / CARD_FILE, Card), read_document(folder / GRAPHS_FILE, Graphs)
    runtime = choose_runtime(card, RuntimeOptions("onnx", None, graphs.precision)).runtime
    backend = runtime.spec.open(
        BackendConfig(
            card, graphs.precision, kind_of(card).graph_files(folder), graphs, None, find_gpus()[0], 256, 1, folder
        )
    )
    programs = [backend.model._program] if card.kind == "d_gen" else backend._programs
    generates, trace, placed = len(programs) > 1, Path(os.environ["IDLE_CUDA_TRACE"]), {}
    for program in programs:
        for part in program.session.get_provider_graph_assignment_info():
            placed.setdefault(part.ep_name, []).extend(node.op_type for node in part.get_nodes())
    found = {"device": runtime.device, "placed": placed}

    def traced(work, *arguments):
        trace.write_text("")
        backend.threads.submit(work, *arguments).result()
        return [line.strip() for line in trace.read_text().splitlines()]

    def answer(*batches):
        for batch in batches:
            backend.generate(batch, (), np.arange(batch.rows) % 9 + 1) if generates else backend.spans(batch, 30)

    def step():  # outside a CUDA graph, so that its kernels show
        backend._decoder._launches.clear()
        backend._programs[1]._graph_ids = itertools.repeat(-1)
        backend._decoder._launch(8, 128)()

    def after(past):  # two rows that decode, and a question
        slots = np.arange(past + 40, dtype=np.int32)
        return [Chunk(own, slots[:past], own, 1) for own in np.split(slots[past:], [1, 2])]

    if card.kind == "d_gen":
        return found | {"steps": [traced(backend.model.step, after(past)) for past in (64, 2000)]}
    traces = {"run": traced(answer, zeros(3, 40), zeros(600 if generates else 9, 200), zeros(3, 48))}
    traces["pass"] = traced(backend._decoder.encode, zeros(3, 40), 128) if generates else traced(answer, zeros(3, 40))
    traces["step"] = traced(step) if generates else []
    return found | traces


if __name__ == "__main__":
    onnx_program.session_options = recording_options
    print(json.dumps([dry_run(Path(source), Path(folder)) for source, folder in json.loads(sys.argv[1])]))
