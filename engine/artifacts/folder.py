"""The reader folder that `export` writes: a card, a tokenizer, source weights, probes and one target's graphs."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from ..types import Precision, Target
from ..utils.errors import InputError
from ..utils.storage import Document, damaged_file, read_document
from .card import CARD_FILE, Card
from .checkpoint import Checkpoint
from .seen import SEEN_FILE

MANIFEST_FILE = "export.json"
GRAPHS_FILE = "graphs.json"
PROBES_FILE = "probes.json"
TOKENIZER_FILE = "tokenizer.json"
TOKENIZER_CONFIG_FILE = "tokenizer_config.json"
CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"
SPAN_GRAPH, ENCODER_GRAPH, DECODER_GRAPH = "reader.onnx", "encoder.onnx", "decoder.onnx"
CAUSAL_GRAPH = "causal.onnx"  # a decoder-only model, on any tokens after those in its KV cache
MEMORY_SLOTS = 4  # the CPU's decoder takes the encoder's states as this many runs of rows, each of one width

# Raise a target's version when the inputs, outputs or arithmetic of its graphs change. `run` then makes new graphs from
# an older folder's source weights; `Reader.load` cannot, so the backends have to keep running the older ones.
# In version 2, a GPU's graphs take masks and a `cap`, and its decoder takes the first row's position for all rows.
# Before version 4, a GPU's span graph does not give its logits.
GRAPH_VERSIONS: dict[Target, int] = {"cpu": 2, "cuda": 5, "tensorrt": 5}
CACHE_ATTENTION_VERSION = 5  # before it, a GPU's causal graph gathers each row's past, and rounds its scores
OLDEST_GRAPH_VERSION = 2  # that a release has written
FIRST_RELEASE = "0.1.0"  # which did not record its version


class Parity(msgspec.Struct, frozen=True):
    """How far the graphs were from transformers on the probes, in units of one logit."""

    inputs: int
    max_error: float
    tolerance: float


class Calibration(msgspec.Struct, frozen=True):
    """How quantized graphs differed from exact results on bundled text, in units of one logit."""

    inputs: int
    error: float  # in a margin, as the root of the mean square
    threshold: float  # an answer with a smaller margin is checked again
    reach: float  # and so is a span, when another window's rival scores within this of it
    tolerance: float  # what the probes may be off by, on any CPU


class MemoryProfile(msgspec.Struct, frozen=True):
    """What a GPU backend needs to size its buffers and batches."""

    layers: int  # these three are of the generative decoder's KV cache, and 0 for an extractive reader
    heads: int
    head_size: int
    bytes_per_row: int
    bytes_per_token: int
    bytes_per_square: int  # for each pair of one row's tokens
    joined_heads: bool = False  # keys and values are [rows, length, heads * size], and not [rows, heads, length, size]


class Graphs(Document, frozen=True, kw_only=True):
    """One set of graphs, as `graphs.json` describes it in a reader folder or in the cache."""

    target: Target
    precision: Precision
    version: int
    files: dict[str, str]  # name to SHA-256
    parity: Parity
    geometry: MemoryProfile | None = None  # None for the CPU
    calibration: Calibration | None = None  # of int16 and int8 graphs
    stages: tuple[Precision, ...] = ()  # of a slim folder in int16 or int8: its subfolders, in the order that they run
    kernels: int = 0  # the version of qaeval's operators that all of them are in. Before version 3 it was not recorded.

    @property
    def precisions(self) -> tuple[Precision, ...]:
        """Those that a reader folder holds. A model that qaeval cannot write graphs of has none."""
        if self.stages or not self.files:
            return self.stages[:1]
        return ("int8", "fp32") if self.precision == "int8" else (self.precision,)


class Manifest(Document, frozen=True, kw_only=True):
    checkpoint: str  # fingerprint of the checkpoint that was exported
    weights: str  # fingerprint of the weights, config and tokenizer
    parameters: int
    files: dict[str, str]  # name to SHA-256
    qaeval: str = FIRST_RELEASE  # the version that exported it


def int8_name(graph: str) -> str:
    return graph.replace(".onnx", ".int8.onnx")


def stored_config(folder: Path) -> dict[str, Any]:
    return json.loads((folder / CONFIG_FILE).read_bytes())


def verify(folder: Path, hashes: dict[str, str], *names: str) -> None:
    """Refuse files that are not the ones that the export wrote: those in `names`, or all."""
    if fault := damaged_file(folder, {name: hashes.get(name, "") for name in names or hashes}):
        raise InputError(f"The reader in {folder} is damaged: {fault}. Copy or export it again.")


@dataclass(frozen=True)
class ReaderFolder:
    path: Path
    card: Card
    manifest: Manifest
    graphs: Graphs

    @classmethod
    def open(cls, path: Path) -> "ReaderFolder":
        if not (path / MANIFEST_FILE).is_file():
            raise InputError(
                f"{path} is not an exported reader: it has no {MANIFEST_FILE}. Make one with qaeval export "
                "--checkpoint ID_OR_DIR --out DIR."
            )
        manifest = read_document(path / MANIFEST_FILE, Manifest)
        card = read_document(path / CARD_FILE, Card)
        verify(
            path,
            manifest.files,
            CARD_FILE,
            TOKENIZER_FILE,
            TOKENIZER_CONFIG_FILE,
            CONFIG_FILE,
            PROBES_FILE,
            *manifest.files.keys() & {SEEN_FILE},
        )
        return cls(path, card, manifest, read_document(path / GRAPHS_FILE, Graphs))

    @property
    def slim(self) -> bool:
        """It holds only what one target and precision need, so nothing can be derived from it."""
        return WEIGHTS_FILE not in self.manifest.files

    @property
    def checkpoint(self) -> Checkpoint:
        """Its source weights, which must be the ones that the export wrote."""
        verify(self.path, self.manifest.files, WEIGHTS_FILE)
        return Checkpoint(self.path, self.config, self.card)

    @property
    def config(self) -> dict[str, Any]:
        return stored_config(self.path)
