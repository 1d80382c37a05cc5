"""A decoder-only model's steps on a device: what each token sees, the sizes, and an earlier release's graphs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.tensorrt_build import build_on_rtx
from qaeval.engine import Reader, RunError
from qaeval.engine.backends.causal.scheduler import Scheduler
from qaeval.engine.backends.gpu import causal
from qaeval.engine.backends.gpu.causal import CausalBudget, GpuModelRunner
from qaeval.engine.backends.gpu.cpu_emulation import HostDevice
from qaeval.engine.backends.gpu.plans import profiles_for
from qaeval.engine.backends.gpu.shapes import estimate_memory
from qaeval.engine.families.architecture import Architecture, Attention, Norm, Stack
from qaeval.engine.types import Batch, Window

# Hidden size, feed-forward width, layers, heads, heads of keys, head size and positions.
REAL_SIZES = {
    "Qwen3-0.6B": (1024, 3072, 28, 16, 8, 128, 40_960),
    "Llama-3.2-1B": (2048, 8192, 16, 32, 8, 64, 131_072),
    "Qwen2.5-7B": (3584, 18944, 28, 28, 4, 128, 32_768),
    "Llama-2-7B": (4096, 11008, 32, 32, 32, 128, 4096),
    "Ministral-3-3B": (3072, 9216, 26, 32, 8, 128, 262_144),
}


def profile_of(hidden, feed, layers, heads, kv_heads, size):
    stack = Stack(layers, Attention(heads, kv_heads, size, 1), {})
    return estimate_memory(Architecture(hidden, "silu", Norm("rms", 0), stack), feed, stack, 2, joined=True)


def following(ids):
    return hash(tuple(ids)) % 5


class Hashing:
    """A graph whose keys are its tokens, and whose choice follows from all that a token sees, in their order."""

    def __init__(self, in_place):
        self._in_place = in_place

    def has_output(self, name):
        return self._in_place

    def bind(self, inputs, outputs, bucket):
        def array(tensor):
            kind = np.ctypeslib.as_ctypes_type(tensor.dtype) * int(np.prod(tensor.shape))
            return np.ctypeslib.as_array(kind.from_address(tensor.address)).reshape(tensor.shape)

        t = {name: array(tensor) for name, tensor in (inputs | outputs).items()}
        ids, (first, stop) = t["ids"][0], t["readers"]
        t["new_key_0" if self._in_place else "written_key_0"][0, : len(ids), 0] = ids
        keys = t["key_0"][0, :, 0] if self._in_place else np.concatenate((ids, t["key_0"][0, :, 0]))
        assert (first[: len(ids)] < stop[: len(ids)]).all()  # every token sees a key, so no softmax is empty
        for row, token in enumerate(t["last"]):
            seen = np.flatnonzero((first <= token) & (token < stop))
            seen = seen[np.argsort(t["key_positions"][seen])]
            assert t["key_positions"][seen].tolist() == list(range(t["positions"][token] + 1))
            t["indices"][row], t["values"][row] = following(keys[seen].astype(int).tolist()), 0
        return lambda: None


@given(st.randoms(use_true_random=False), st.booleans(), st.sampled_from([300, 608]))
def test_each_token_sees_its_own_prompt_and_no_other(chance, in_place, working_slots):
    contexts, cap = [[1, 2, 3] + [number] * chance.choice([0, 5, 256, 300]) for number in range(3)], 4
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(causal, "_WORKING_SLOTS", working_slots)
        patch.setattr(causal, "_PASTS", (working_slots, 2048))
        profile, budget = profile_of(1, 1, 1, 1, 1, 1), CausalBudget(512, 1200)
        scheduler = Scheduler(GpuModelRunner(HostDevice(), Hashing(in_place), profile, np.dtype(np.float32), budget))
        for _ in range(2):
            windows, expected = [], []
            for context in chance.choices(contexts, k=chance.randint(1, 8)):
                ids, answer = context + [chance.randrange(3)] * chance.choice([1, 4, 200]), []
                while len(answer) < cap and 0 not in answer:
                    answer.append(following(ids + answer))
                windows.append(Window(np.array(ids), 3, len(context), 0))
                expected.append(answer)
            found = scheduler.complete(Batch.of(windows), [cap] * len(windows), lambda written: written[-1] == 0)
            assert [[step[0] for step in steps] for steps in found] == expected


@pytest.mark.parametrize("name", REAL_SIZES)
def test_real_models_fit_their_memory_and_cudas_indices_with_few_plans(name):
    *sizes, positions = REAL_SIZES[name]
    profile, (_, _, layers, heads, kv_heads, size), plans = profile_of(*sizes), sizes, set()
    for memory in np.geomspace(8e9, 140e9, 60).astype(int).tolist():  # each 5% above the last
        budget = CausalBudget.fit(profile, 2, positions, memory)
        slots = budget.tokens + budget.capacity
        assert 4 * layers * kv_heads * size * slots <= memory / 2
        assert 2 * kv_heads * size * slots < 2**31
        for tokens, past in budget.shapes:
            assert heads * tokens * (tokens + min(past, budget.capacity)) < 2**31  # were the scores ever written
        plans.add(repr(profiles_for(budget, 5)))
    assert len(plans) <= 4
    assert budget.capacity >= min(positions, 131_072)


def test_no_memory_gives_no_budget():
    with pytest.raises(RunError, match="too little free memory"):
        CausalBudget.fit(profile_of(*REAL_SIZES["Qwen2.5-7B"][:-1]), 2, 32_768, -(1 << 30))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_slim_folder_of_version_4_still_runs(fake_gpu, tmp_path, caplog):
    """Commit 897ec22 exported it, and gave the answer on a CPU. Loading replays its probes."""
    shutil.unpack_archive(Path(__file__).with_name("causal-v4.tar.xz"), tmp_path)
    answer = Reader.load(tmp_path / "slim", max_answer_tokens=6).answer("Where is the Louvre?", "It is in Paris. " * 20)
    assert answer.text == (tmp_path / "answer.txt").read_text() != ""
    assert "Export it again" in caplog.text
    assert build_on_rtx(tmp_path / "slim/causal.onnx", CausalBudget(256, 4096), version=4).size > 0
