"""The part of a reader folder that every target shares: weights, tokenizer, card, and transformers' results."""

from pathlib import Path

from ..engine.artifacts.card import Card
from ..engine.artifacts.checkpoint import Checkpoint
from ..engine.artifacts.folder import CONFIG_FILE, MANIFEST_FILE, PROBES_FILE, TOKENIZER_FILE, WEIGHTS_FILE, Manifest
from ..engine.artifacts.probes import Probe, Probes
from ..engine.artifacts.seen import Seen
from ..engine.backends.pytorch.cpu import TorchCpuBackend
from ..engine.backends.pytorch.weights import load_tokenizer, save_module
from ..engine.data.file import read_questions
from ..engine.data.sources import SAMPLE
from ..engine.kinds import kind_of
from ..engine.kinds.probes import run_probes
from ..engine.text.settings import Settings
from ..engine.text.tokenizer import Tokenizer, stored_tokenizer
from ..engine.text.windows import WindowCutter
from ..engine.utils.storage import file_hash, fingerprint, write_document

_LONGEST_PROBE = 1024


def write_source(checkpoint: Checkpoint, out: Path) -> None:
    module = kind_of(checkpoint.card).load_module(checkpoint)
    save_module(module, load_tokenizer(checkpoint), out)
    Seen.load(checkpoint.folder).save(out)
    probes = _probes(checkpoint.card, stored_tokenizer(out))
    write_document(out / PROBES_FILE, Probes(probes=run_probes(TorchCpuBackend(module), checkpoint.card, probes)))
    files = {file.name: file_hash(file) for file in sorted(out.iterdir()) if file.is_file()}
    card = checkpoint.card
    shaping = [files[name] for name in (WEIGHTS_FILE, CONFIG_FILE, TOKENIZER_FILE)]
    manifest = Manifest(
        checkpoint=checkpoint.fingerprint,
        weights=fingerprint(shaping, card.kind, card.decoder_prefix, card.end_tokens),
        parameters=sum(parameter.numel() for parameter in module.parameters()),
        files=files,
    )
    write_document(out / MANIFEST_FILE, manifest)


def _probes(card: Card, text: Tokenizer) -> list[Probe]:
    """Sample questions of mixed lengths, accents included. The last fills the reader's positions, up to 1,024."""
    chosen = []
    for name, count in (("short", 3), ("accents", 2), ("long", 1)):
        by_context = {question.context: question for _, question in read_questions(SAMPLE / f"{name}.jsonl")}
        ordered = sorted(by_context.values(), key=lambda question: question.size)
        chosen += ordered[:: len(ordered) // count][:count]
    settings = Settings(min(card.max_length, _LONGEST_PROBE), 1, card.template, overlap=None, span_score=None)
    return [Probe.of(prepared.windows[0]) for prepared in WindowCutter(text, settings).prepare(chosen)]
