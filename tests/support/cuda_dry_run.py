"""Run as a script over the idle CUDA libraries: opens each reader folder on the product's CUDA backend, and
prints where ONNX Runtime placed the nodes and how it used CUDA graphs."""

import ctypes
import json
import sys
from pathlib import Path

import numpy as np

from qaeval.engine.artifacts.card import CARD_FILE, Card
from qaeval.engine.artifacts.folder import GRAPHS_FILE, Graphs
from qaeval.engine.backends.choice import choose_runtime
from qaeval.engine.backends.gpu import onnx_program
from qaeval.engine.backends.protocol import BackendConfig
from qaeval.engine.kinds import kind_of
from qaeval.engine.kinds.greedy import generate
from qaeval.engine.types import Batch
from qaeval.engine.utils.gpus import find_gpus
from qaeval.engine.utils.storage import read_document

plain_options = onnx_program.session_options


def recording_options():
    options = plain_options()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def counters():
    return np.array([ctypes.c_int.in_dll(ctypes.CDLL("libcudart.so.13"), n).value for n in ("captures", "replays")])


def dry_run(source, folder):
    card, graphs = read_document(source / CARD_FILE, Card), read_document(folder / GRAPHS_FILE, Graphs)
    runtime, _ = choose_runtime(card, "onnx", None, graphs.precision)
    backend = runtime.spec.open(
        BackendConfig(
            card, graphs.precision, kind_of(card).graph_files(folder), graphs, None, find_gpus()[0], 256, 1, folder
        )
    )
    warm = counters()
    for rows, width in ((3, 40), (9, 200), (3, 48)):
        batch = Batch(np.zeros(rows * width, np.int32), np.tile(np.int32([width, 2, width - 1, 2]), (rows, 1)))
        backend.threads.submit(
            *(generate, backend, batch, (), 4) if backend._decoder else (backend.spans, batch, 30)
        ).result()
    placed = {}
    for program in filter(None, (backend._encoder, backend._decoder)):
        for part in program.session.get_provider_graph_assignment_info():
            placed.setdefault(part.ep_name, []).extend(node.op_type for node in part.get_nodes())
    captures, replays = (counters() - warm).tolist()
    return {"device": runtime.device, "placed": placed, "late_captures": captures, "replays": replays}


if __name__ == "__main__":
    onnx_program.session_options = recording_options
    print(json.dumps([dry_run(Path(source), Path(folder)) for source, folder in json.loads(sys.argv[1])]))
