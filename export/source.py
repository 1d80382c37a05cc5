"""The part of a reader folder that every target shares: weights, tokenizer, card, and transformers' results."""

from functools import partial
from pathlib import Path
from typing import Any

from ..engine.artifacts.checkpoint import Checkpoint
from ..engine.artifacts.folder import CONFIG_FILE, MANIFEST_FILE, PROBES_FILE, TOKENIZER_FILE, WEIGHTS_FILE, Manifest
from ..engine.artifacts.probes import Probe, Probes
from ..engine.artifacts.seen import SEEN_FILE, Seen
from ..engine.backends.pytorch.blueprint import Blueprint
from ..engine.backends.pytorch.cpu import transformers_backend
from ..engine.backends.pytorch.weights import load_as, load_tokenizer, save_module
from ..engine.backends.pytorch.widening import compute_in_fp32
from ..engine.data.file import read_questions
from ..engine.data.question import Question
from ..engine.data.sources import SAMPLE
from ..engine.families import get_family
from ..engine.kinds import kind_of
from ..engine.kinds.probes import run_probes
from ..engine.runtime.peak_memory import release_memory
from ..engine.text.chat import render_chat
from ..engine.text.settings import Settings
from ..engine.text.template import Template
from ..engine.text.tokenizer import Tokenizer, stored_tokenizer
from ..engine.types import Window
from ..engine.utils.errors import RunError
from ..engine.utils.storage import fingerprint, folder_hashes, write_document
from ..engine.utils.threads import meanwhile
from ..engine.utils.version import __version__

_LONGEST_PROBE = 1024


def write_source(checkpoint: Checkpoint, blueprint: Blueprint, out: Path) -> None:
    parameters = _write_model_and_probes(checkpoint, blueprint, out)
    with meanwhile(partial(folder_hashes, out)) as hashes:
        release_memory()  # the PyTorch model goes before the graphs' copy of the weights comes
    files = hashes.result()
    card = checkpoint.card
    shaping: list[object] = [files[name] for name in (WEIGHTS_FILE, CONFIG_FILE, TOKENIZER_FILE)]
    shaping += [stored_tokenizer(out).chat] * kind_of(card).takes_chat
    manifest = Manifest(
        checkpoint=checkpoint.fingerprint,
        weights=fingerprint(shaping, card.kind, card.decoder_prefix, card.end_tokens),
        parameters=parameters,
        files=files,
        qaeval=__version__,
    )
    write_document(out / MANIFEST_FILE, manifest)


def _write_model_and_probes(checkpoint: Checkpoint, blueprint: Blueprint, out: Path) -> int:
    """Gives the count of parameters. Weights in half precision stay so, and transformers' results are in fp32."""
    kind = kind_of(checkpoint.card)
    tokenizer = load_tokenizer(checkpoint, kind.takes_chat)
    module = load_as(checkpoint, kind.module_class(), blueprint, blueprint.stored_dtype)
    save_module(module, tokenizer, out)
    parameters = sum(parameter.numel() for parameter in module.parameters())
    compute_in_fp32(module.model)
    Seen.load(checkpoint.folder_with(SEEN_FILE)).save(out)
    probes = _probes(checkpoint, stored_tokenizer(out), tokenizer)
    write_document(out / PROBES_FILE, Probes(probes=run_probes(transformers_backend(module), checkpoint.card, probes)))
    return parameters


def _probes(checkpoint: Checkpoint, ours: Tokenizer, theirs: Any) -> list[Probe]:
    """Sample questions of mixed lengths, accents included. The last fills the reader's positions, up to 1,024."""
    card, chosen = checkpoint.card, []
    for name, count in (("short", 3), ("accents", 2), ("long", 1)):
        by_context = {question.context: question for _, question in read_questions(SAMPLE / f"{name}.jsonl")}
        ordered = sorted(by_context.values(), key=lambda question: question.size)
        chosen += ordered[:: len(ordered) // count][:count]
    settings = Settings(
        min(kind_of(card).longest_input(card), _LONGEST_PROBE), 1, card.template, overlap=None, span_score=None
    )
    prepared = kind_of(card).cutter(ours, settings).prepare(chosen)
    for question, entry in zip(chosen, prepared, strict=True):
        if len(entry.windows) == 1 and not entry.truncated:
            _require_same_inputs(checkpoint, theirs, question, entry.windows[0])
    return [Probe.of(entry.windows[0]) for entry in prepared]


def _require_same_inputs(checkpoint: Checkpoint, tokenizer: Any, question: Question, window: Window) -> None:
    """The parity check starts from text: transformers' results count only for the inputs that its tokenizer gives."""
    card, length = checkpoint.card, len(window.ids)
    texts = Template.parse(card.template).fill(question.text.strip(), question.context)
    if kind_of(card).takes_chat and tokenizer.chat_template:
        given = tokenizer(render_chat(tokenizer, texts[0]), add_special_tokens=False, verbose=False)
    else:
        given = tokenizer(*texts, verbose=False)
    inputs = {"token ids": (given["input_ids"], window.ids.tolist())}
    if get_family(card.family).takes_segments(checkpoint.config):
        segments = [int(position >= window.first_segment) for position in range(length)]
        inputs["segment ids"] = given.get("token_type_ids", [0] * length), segments
    for name, (expected, found) in inputs.items():
        if expected != found:
            raise RunError(
                f"The export of {card.name} does not match transformers: its tokenizer gives other {name} for "
                f"'{question.text}' than qaeval does. Please report this, with the tokenizer's files."
            )
