"""Gemma, Phi, SmolLM3 and Ministral in qaeval's graphs, against the transformers models that they were saved from."""

import numpy as np
import pytest
import torch
import transformers

import qaeval
from qaeval.api.deriving import loader_for
from qaeval.engine.artifacts.folder import ReaderFolder
from qaeval.engine.backends.choice import RuntimeOptions, choose_runtime
from qaeval.engine.backends.onnx_cpu import cpu_backend
from qaeval.engine.backends.pytorch.gpu import open_torch_backend
from qaeval.engine.families import get_family
from qaeval.engine.kinds import kind_of
from qaeval.engine.text.settings import AnswerOptions
from qaeval.engine.text.tokenizer import stored_tokenizer
from qaeval.engine.types import Batch, Window
from qaeval.engine.utils.workspace import Workspace
from qaeval.export import export_reader
from support import tiny
from support.data import pairs, sample_questions
from support.readers import MORE_CHAT_SHAPES, graph_files, module_of, slow_except

QUESTIONS = sample_questions("short")[:5] + sample_questions("long")[:1]
STEPS = 4


@pytest.fixture
def name(request):
    if request.param in ("ministral3", "mistral3") and "ministral3" not in transformers.CONFIG_MAPPING:
        pytest.skip("only transformers 5 has Ministral 3")
    return request.param


def prompts(folder):
    kind = kind_of(folder.card)
    cutter = kind.cutter(stored_tokenizer(folder.path), kind.resolve(AnswerOptions(length=700), folder.card))
    return [prepared.windows[0] for prepared in cutter.prepare(QUESTIONS)]


@torch.no_grad()
def uncached_steps(model, ids):
    ids, steps = ids.tolist(), []
    for _ in range(STEPS):
        (best, second), tokens = model(torch.tensor([ids]), use_cache=False).logits[0, -1].log_softmax(-1).topk(2)
        ids.append(tokens[0].item())
        steps.append((ids[-1], (best - second).item(), best.item()))
    return steps


def assert_steps_equal(model, folder):
    windows = prompts(folder)
    assert max(len(window.ids) for window in windows) > 600  # far wider than a sliding window
    assert len({question.context for question in QUESTIONS}) < len(QUESTIONS)
    backend = cpu_backend(graph_files(folder), folder.card, 1)
    found = backend.complete(Batch.of(windows), [STEPS] * len(windows), lambda tokens: False)
    np.testing.assert_allclose(found, [uncached_steps(model, window.ids) for window in windows], atol=3e-4)


@pytest.mark.parametrize("name", slow_except(MORE_CHAT_SHAPES, "gemma2", "gemma3", "phi4", "smollm3"), indirect=True)
def test_cached_steps_over_shared_contexts_equal_uncached_transformers(reader, name):
    assert_steps_equal(tiny.build(name), reader(name))


CASES = [(name, precision) for name in MORE_CHAT_SHAPES for precision in ("int16", "int8")]
QUICK = [(name, "int16") for name in ("gemma2", "gemma3", "phi4", "smollm3")]


@pytest.mark.parametrize(
    ("name", "precision"),
    [pytest.param(*case, marks=[] if case in QUICK else pytest.mark.slow) for case in CASES],
    indirect=["name"],
)
def test_the_kernels_give_the_answers_of_transformers_layers(reader, name, precision):
    def answers(**options):
        loaded = qaeval.Reader.load(reader(name).path, length=700, max_answer_tokens=STEPS, **options)
        return loaded.answer_batch(pairs(QUESTIONS))

    expected, found = answers(backend="torch"), answers(precision=precision)
    assert len({answer.text for answer in expected}) > 1
    assert [answer.text for answer in found] == [answer.text for answer in expected]
    if precision == "int16":
        assert not all(answer.rechecked for answer in found)
        assert [a.margin for a in found] == pytest.approx([a.margin for a in expected], abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cuda", "tensorrt"])
@pytest.mark.parametrize("name", MORE_CHAT_SHAPES, indirect=True)
def test_the_gpus_graphs_equal_transformers(checkpoint, tmp_path, name, target):
    parity = ReaderFolder.open(export_reader(checkpoint(name), tmp_path / "out", target=target)).graphs.parity
    assert parity.inputs and parity.max_error < 3e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma2", "gemma3-images", "phi4"], indirect=True)
def test_a_bf16_checkpoint_is_computed_in_fp32(tmp_path, name):
    source = tiny.save(tiny.build(name).to(torch.bfloat16), tmp_path / "half")
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, attn_implementation="eager")
    assert_steps_equal(model, ReaderFolder.open(export_reader(source, tmp_path / "out")))


@pytest.mark.slow
def test_a_key_of_yarn_that_transformers_passes_over_changes_nothing(tmp_path):
    scaling = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512, "attn_factor": 0.5}
    model = tiny.build("qwen3", rope_scaling=scaling)
    assert_steps_equal(model, ReaderFolder.open(export_reader(tiny.save(model, tmp_path / "r1"), tmp_path / "out")))


@pytest.mark.parametrize("how", slow_except(["fp32", "int16", "torch", "own layers"], "fp32"))
def test_long_rope_equals_transformers_before_across_and_after_its_switch(reader, how):
    folder, model = reader("phi4"), tiny.build("phi4")
    short, ids = model.config.original_max_position_embeddings, prompts(folder)[-1].ids
    lengths = short - STEPS + 1, short - 1, short, short + 1
    windows = [Window(np.resize(ids, length), 10, short - 20, length) for length in lengths]  # all of one context
    if how == "own layers":
        backend = open_torch_backend(module_of(folder.path), "cpu", "fp32", short + 1)
    else:
        wishes = RuntimeOptions(backend=how) if how == "torch" else RuntimeOptions(precision=how)
        backend = loader_for(Workspace(), folder, choose_runtime(folder, wishes).runtime).backend(short + 1, 1)
    expected = [uncached_steps(model, window.ids) for window in windows]
    for forced in (None, [[token for token, *_ in steps] for steps in expected]):
        found = backend.complete(Batch.of(windows), [STEPS] * len(windows), lambda tokens: False, forced)
        np.testing.assert_allclose(found, expected, atol=0.02 if how == "int16" else 1e-3)
    (ended,) = backend.complete(Batch.of(windows[1:2]), [STEPS], lambda tokens: len(tokens) == 3)
    assert len(ended) == 3


def test_a_text_config_that_leaves_out_its_positions_has_transformers_default():
    config = {"model_type": "gemma3", "text_config": {"hidden_size": 2560}}
    assert get_family("gemma3").max_length(config) == transformers.Gemma3TextConfig().max_position_embeddings


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention = True"),
        ("gemma3", {"hidden_activation": "mish"}, "'mish'"),
        ("gemma3", {"layer_types": ["full_attention", "chunked_attention"]}, "'chunked_attention'"),
        ("gemma2", {"_attn_implementation": None, "transformers_version": "4.57.1"}, "'sdpa'"),
        ("smollm3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor = 0.5"),
        (
            "smollm3",
            {"rope_scaling": {"type": "longrope", "short_factor": [1] * 4, "original_max_position_embeddings": 99}},
            "'longrope'",
        ),
        ("phi4", {"original_max_position_embeddings": 1024}, "original_max_position_embeddings = 1024"),
    ],
)
def test_what_the_graphs_lack_is_named(reader, name, change, named):
    card, config = reader(name).card, reader(name).config
    family = get_family(card.family)
    assert family.graph_problem(card.kind, config) is None
    assert named in family.graph_problem(card.kind, config | change)
