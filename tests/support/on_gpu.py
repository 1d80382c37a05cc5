"""The checks of `make test-gpu`. The ordinary tests run them too, on stand-ins, so that they stay in working order."""

from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.backends.choice import find_gpu
from qaeval.engine.data.question import Question
from qaeval.engine.families import get_family
from qaeval.engine.types import PRECISIONS
from support.data import read_records, sample_questions, write_mrqa

_DATA = ("--data", "sample", "--sample", 12)


def check_against_cpu(qaeval, folder, backend, precision, scratch):
    command = ("run", "--reader", folder, *_DATA, "--length", "full", "--json", "--out")
    on_gpu = (*command, scratch / "gpu", "--device", "cuda", "--backend", backend, "--precision", precision)
    family = get_family(ReaderFolder.open(folder).card.family)
    overflows = (backend, precision) == ("torch", "fp16") and family.overflows_in_fp16 and not family.own_torch_layers
    if overflows or (precision == "bf16" and not find_gpu("cuda").has_bf16):
        assert precision in qaeval(*on_gpu, code=2).err
        return "refused, as it should be"
    results = qaeval(*on_gpu).json
    assert (results["backend"], results["device"], results["precision"]) == (backend, "cuda:0", precision)
    qaeval(*command, scratch / "cpu", "--device", "cpu")
    both = list(zip(read_records(scratch / "gpu"), read_records(scratch / "cpu"), strict=True))
    changed = [cpu for gpu, cpu in both if gpu["prediction"] != cpu["prediction"]]
    assert [cpu["id"] for cpu in changed if cpu["margin"] > 2 * PRECISIONS[precision].tolerance] == []
    error = max(abs(gpu["margin"] - cpu["margin"]) for gpu, cpu in both if cpu not in changed)
    assert error <= PRECISIONS[precision].tolerance
    return f"{len(changed)} of {len(both)} answers changed, margins within {error:.2g}"


def check_training(qaeval, preset, backbone, device, rate, scratch, epochs=60):
    """A few questions, learned by heart on the device, are answered after export on the default backend."""
    questions = [
        Question(q.id, q.text, q.context[max(0, q.spans[0][0] - 30) : q.spans[0][1] + 30], q.answers)
        for q in sample_questions("short")[::6]
    ]
    data = ("--data", write_mrqa(scratch / "few.jsonl", questions))
    recipe = ("--epochs", epochs, "--batch-size", 8, "--lr", rate, "--device", device)
    qaeval("train", "--reader", preset, "--backbone", backbone, *data, *recipe)
    qaeval("export", "--reader", preset)
    results = qaeval("run", *data, "--max-answer-tokens", 64, "--json").json
    entry = results["sets"]["Mine"]
    assert (results["untrained"], entry["seen_in_training"]) == (False, 8)
    assert entry["f1"] > 85
    return f"F1 {entry['f1']:.1f} with {results['backend']} on {results['device']}"
