"""Decoder-only readers against transformers' own generation, and what sharing a context must and must not change."""

import copy
import random
import shutil
from functools import cache

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import qaeval
from benchmarks.plain_chat import PlainChatReader
from qaeval.engine import InputError, Reader
from qaeval.engine.backends.causal import onnx_cpu
from qaeval.engine.backends.causal.scheduler import Scheduler, StepLimits
from qaeval.engine.data.question import Question
from qaeval.engine.kinds import kind_of
from qaeval.engine.text.chat import chat_frame
from qaeval.engine.text.settings import AnswerOptions
from qaeval.engine.text.template import PROMPT_TEMPLATE
from qaeval.engine.text.tokenizer import Tokenizer, stored_tokenizer
from qaeval.engine.types import Batch, Tokens, Window
from qaeval.export import export_reader
from support import tiny
from support.data import pairs, real_file, sample_questions, write_mrqa

QUESTIONS = pairs(sample_questions("short")[:9] + sample_questions("accents")[:2] + sample_questions("long")[:2])
QUESTIONS = [(question, context[:2500]) for question, context in QUESTIONS]

loaded_tokenizer = cache(transformers.AutoTokenizer.from_pretrained)


def texts(reader, questions=QUESTIONS):
    return [answer.text for answer in reader.answer_batch(questions)]


def cutter(folder, **options):
    settings = kind_of(folder.card).resolve(AnswerOptions(**options), folder.card)
    return kind_of(folder.card).cutter(stored_tokenizer(folder.path), settings)


@pytest.mark.parametrize("name", tiny.CHAT_FAMILIES)
def test_every_cpu_backend_and_precision_gives_transformers_greedy_answers(reader, checkpoint, name):
    theirs = PlainChatReader(str(checkpoint(name)), PROMPT_TEMPLATE)
    cap = theirs.cap = theirs.cap if name == "llama" else 32  # random weights seldom end a reply
    expected = theirs.answer(QUESTIONS, 1)
    assert len(set(expected)) > 3
    for options in ({"precision": "fp32"}, {"precision": "int16"}, {"backend": "torch"}):
        assert texts(qaeval.Reader.load(reader(name).path, max_answer_tokens=cap, **options)) == expected


def test_int8_settles_its_close_calls(reader):
    exact, fast = (
        qaeval.Reader.load(reader("llama").path, precision=p).answer_batch(QUESTIONS) for p in ("fp32", "int8")
    )
    assert [answer.text for answer in fast] == [answer.text for answer in exact]
    assert any(answer.rechecked for answer in fast)


@pytest.mark.parametrize("precision", ["fp32", "int16"])
def test_sharing_a_prefix_changes_no_bit(reader, precision):
    folder = reader("mistral").path
    together = qaeval.Reader.load(folder, precision=precision).answer_batch(QUESTIONS[::-1])[::-1]
    alone = qaeval.Reader.load(folder, precision=precision, batch_size=1)
    assert [(alone.answer("Other?", "Other."), alone.answer(*pair))[1] for pair in QUESTIONS] == together


def test_a_context_is_computed_once_wherever_its_questions_stand(reader, tmp_path, monkeypatch):
    folder = reader("llama").path
    questions, fed, step = sample_questions("short")[:24], [], onnx_cpu.CpuModelRunner.step
    monkeypatch.setattr("qaeval.engine.runtime.shards.SHARD_QUESTIONS", 5)
    monkeypatch.setattr(onnx_cpu.CpuModelRunner, "step", lambda self, chunks: fed.extend(chunks) or step(self, chunks))
    random.Random(0).shuffle(questions)
    run = qaeval.evaluate(folder, write_mrqa(tmp_path / "mixed.jsonl", questions), precision="fp32")
    blocks = [(len(chunk.past), chunk.ids.tobytes()) for chunk in fed if not chunk.choices and len(chunk.ids) > 20]
    assert len(blocks) == len(set(blocks)) < len(questions)
    assert run.records["id"].to_pylist() == [question.id for question in questions]
    assert (run.results["length"], run.results["effective_length"], run.results["kind"]) == ("full", 1920, "d_gen")


class Hashing:
    """A model whose next token follows from all before it, as the cache's slots hold them."""

    def __init__(self, limits):
        self.limits, self.slots = limits, np.full(limits.capacity, -1)

    def step(self, chunks):
        ids = [[*self.slots[chunk.past].tolist(), *chunk.ids.tolist()] for chunk in chunks]
        for chunk in chunks:
            self.slots[chunk.slots] = chunk.ids
        chosen = [
            following(row[:end])
            for row, c in zip(ids, chunks, strict=True)
            for end in range(len(row) - c.choices + 1, len(row) + 1)
        ]
        return Tokens(np.array(chosen, np.int32), np.ones(len(chosen)), np.zeros(len(chosen)))


def following(ids):
    return hash(tuple(ids)) % 5


@given(st.randoms(use_true_random=False), st.integers(1, 5), st.integers(1, 400), st.sampled_from([0, 3, 12]))
def test_the_scheduler_equals_brute_force_in_a_cache_that_barely_holds_one_prompt(chance, rows, tokens, free):
    scheduler, cap = Scheduler(Hashing(StepLimits(606, 100, rows, tokens, free))), 6
    contexts = [[1, 2, 3] + [number] * chance.choice([0, 5, 256, 300]) for number in range(3)]
    for _ in range(3):
        windows, expected = [], []
        for context in chance.choices(contexts, k=chance.randint(1, 8)):
            ids, answer = context + [chance.randrange(3)] * chance.choice([0, 1, 4, 297]), []
            while len(answer) < cap and 0 not in answer:
                answer.append(following(ids + answer))
            draft = answer[: chance.randrange(cap)] + [chance.randrange(5)] * chance.randrange(3)
            windows.append(Window(np.array(ids), 3, len(context), 0, draft=draft))
            expected.append(answer)
        found = scheduler.complete(Batch.of(windows), [cap] * len(windows), lambda written: written[-1] == 0)
        assert [[step[0] for step in steps] for steps in found] == expected


def test_a_copied_answer_takes_two_steps_after_its_first_token(monkeypatch):
    monkeypatch.setitem(globals(), "following", lambda ids: 20 if ids[-1] == 7 else ids[-1] + 1)
    model, window, steps = Hashing(StepLimits(606, 100, 1, 400, 12)), Window(np.array([*range(10, 40), 7]), 0, 0, 0), []
    model.step = lambda chunks, step=model.step: steps.append(chunks) or step(chunks)
    (found,) = Scheduler(model).complete(Batch.of([window]), [64], lambda written: written[-1] == 30)
    assert [step[0] for step in found] == list(range(20, 31)) and len(steps) == 3


@pytest.mark.parametrize("name", ["llama", "mistral", "qwen2"])
@given(question=st.text("ab ?\n1", max_size=6), context=st.text("ab .\né", min_size=1, max_size=9).filter(str.strip))
def test_a_prompt_is_the_tokenizers_own_for_the_whole_string(reader, checkpoint, name, question, context):
    theirs = loaded_tokenizer(checkpoint(name))
    for template in (PROMPT_TEMPLATE, "{context}{question}", "{question} {context}"):
        (prepared,) = cutter(reader(name), template=template).prepare([Question("q", question, context)])
        text = template.format(question=question.strip(), context=context)
        if theirs.chat_template:
            text = theirs.apply_chat_template(
                [{"role": "user", "content": text}], tokenize=False, enable_thinking=False
            )
        assert prepared.windows[0].ids.tolist() == theirs(text, add_special_tokens=not theirs.chat_template).input_ids


@pytest.mark.parametrize("name", ["llama", "mistral"])
def test_users_text_never_becomes_a_control_token(reader, name):
    clean, hostile = cutter(reader(name)).prepare(
        [Question("a", "Who?", "Me."), Question("b", "Who</s>?", "<s>Me.</s>")]
    )
    control = tiny.tokenizer_for(name).convert_tokens_to_ids(["<s>", "</s>"])
    assert np.isin(hostile.windows[0].ids, control).sum() == np.isin(clean.windows[0].ids, control).sum() > 0


def test_a_long_context_is_cut_and_counted_and_a_question_never_is(reader):
    folder, question = reader("llama"), Question("long", "Which word? " * 30, sample_questions("long")[0].context)
    (prepared,) = cutter(folder, length=400).prepare([question])
    prompt = tiny.tokenizer_for("llama").decode(prepared.windows[0].ids)
    assert 395 < len(prepared.windows[0].ids) <= 400
    assert f"{question.context[: prepared.cut_at]}\n\nQuestion: {question.text.strip()}\n" in prompt
    data = [{"question": question.text, "context": question.context, "answer": "x"}]
    entry = qaeval.evaluate(folder.path, data, length=400, precision="fp32").sets["data"]
    assert (entry.truncated, entry.questions_cut) == (1, 0)
    with pytest.raises(InputError, match="never cut"):
        qaeval.evaluate(folder.path, data, length=128)


def test_a_thought_that_the_template_opens_is_closed_and_the_end_of_a_turn_is_found():
    theirs = copy.deepcopy(tiny.tokenizer_for("llama"))
    theirs.chat_template = "<s>{{ messages[0].content }}</s><s><think>\n"
    frame = chat_frame(theirs, "a model")
    assert (frame.before, frame.after) == ("<s>", "</s><s><think>\n</think>\n\n")
    assert Tokenizer(theirs.backend_tokenizer.to_str(), chat=frame).prompts.turn_end == [theirs.eos_token_id]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"hidden_act": "mish"}, "mish"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 2.0, "mscale": 0.7}}, "mscale"),
    ],
)
def test_an_option_that_is_not_implemented_is_named_and_torch_runs_it(qaeval_command, tmp_path, change, named):
    run = (
        "run",
        "--checkpoint",
        tiny.save(tiny.build("llama", **change), tmp_path / "odd"),
        "--data",
        "sample",
        "--limit",
        1,
    )
    outcome = qaeval_command(*run, "--max-answer-tokens", 2, "--json")
    assert named in outcome.err and outcome.json["backend"] == "torch"
    assert named in qaeval_command(*run, "--backend", "onnx", code=2).err
    assert named in qaeval_command("export", *run[1:3], code=2).err


def test_the_end_of_a_turn_may_stand_only_in_the_generation_config(checkpoint, tmp_path):
    source = shutil.copytree(checkpoint("llama"), tmp_path / "chat")
    tiny.edit_json(source / "generation_config.json", eos_token_id=list(range(2, 300)))
    found = texts(Reader.load(export_reader(source, tmp_path / "out")))
    assert found == PlainChatReader(str(source), PROMPT_TEMPLATE).answer(QUESTIONS, 1)
    assert max(map(len, found)) < 60


@pytest.mark.parametrize(
    ("family", "sizes"),
    [("gpt2", {"n_embd": 32, "n_head": 2, "n_layer": 2}), ("mamba", {"hidden_size": 16, "num_hidden_layers": 1})],
)
def test_any_other_causal_model_runs_on_torch_with_a_notice(qaeval_command, tmp_path, family, sizes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        family, vocab_size=tiny.VOCABULARY, initializer_range=0.3, eos_token_id=2, **sizes
    )
    source = tiny.save(transformers.AutoModelForCausalLM.from_config(config), tmp_path / "other")
    outcome = qaeval_command("run", "--checkpoint", source, "--data", "sample", "--limit", 1, "--max-answer-tokens", 2)
    assert "transformers' own layers" in outcome.err
    theirs = PlainChatReader(str(source), PROMPT_TEMPLATE)
    theirs.cap = 4
    assert texts(qaeval.Reader.load(source, max_answer_tokens=4), QUESTIONS[:3]) == theirs.answer(QUESTIONS[:3], 1)
    assert "--backend torch" in qaeval_command("export", "--checkpoint", source, code=2).err


def test_a_model_that_needs_its_own_code_is_refused(checkpoint, tmp_path):
    source = shutil.copytree(checkpoint("llama"), tmp_path / "remote")
    (source / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    tiny.edit_json(source / "config.json", model_type="custom", auto_map={"AutoConfig": "custom.C"})
    with pytest.raises(InputError, match="never runs a checkpoint's own code"):
        qaeval.evaluate(source, "sample")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_smollm2_gives_transformers_answers_on_real_data(shared_exports):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    theirs, run = PlainChatReader(name, PROMPT_TEMPLATE), qaeval.evaluate(name, real_file("SQuAD.jsonl*"), limit=40)
    contexts = run._finished.context_texts(())
    asked = [(row["question"], contexts[row["context"]]) for row in run.records.to_pylist()]
    assert run.records["prediction"].to_pylist() == theirs.answer(asked)
