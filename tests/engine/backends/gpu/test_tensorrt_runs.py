"""The TensorRT backend from the command line down, against the strict stand-ins for TensorRT and the driver."""

import dataclasses
import itertools
import threading

import numpy as np
import pytest

from qaeval.engine import InputError, Reader, RunError
from qaeval.engine.backends.gpu.backend import GpuBackend
from qaeval.engine.backends.gpu.cuda import CudaDevice
from qaeval.engine.backends.gpu.device import Tensor
from qaeval.engine.backends.registry import BACKENDS
from qaeval.engine.runtime.pending_shard import PendingShard
from qaeval.engine.runtime.pipeline import Pipeline
from qaeval.engine.types import Batch
from qaeval.engine.utils.errors import OutOfMemoryError
from qaeval.export import export_reader
from support import fake_tensorrt
from support.data import mixed_questions, pairs, read_records, write_mrqa
from support.on_gpu import check_against_cpu
from support.readers import assert_same_answers, gpu_config


@pytest.fixture
def run(qaeval, reader, fake_gpu, tmp_path):
    data = write_mrqa(tmp_path / "mine.jsonl", mixed_questions())

    def call(*options, name="bert", code=0, out="run"):
        arguments = ["--reader", reader(name).path, "--data", data, "--out", tmp_path / out, "--json"]
        outcome = qaeval("run", *arguments, *options, code=code)
        assert (tmp_path / out / "results.json").exists() == (code == 0)
        return outcome

    return call


def predictions(folder):
    return [record["prediction"] for record in read_records(folder)]


@pytest.mark.parametrize("name", ["bert", "preset:t5_e_ext", "bart-span", "t5-gen", "bart-gen", "qwen2"])
def test_tensorrt_is_chosen_named_and_gives_the_cpus_answers(run, tmp_path, name):
    outcome = run("--precision", "fp32", "--length", 1024, name=name)
    assert [outcome.json[key] for key in ("backend", "device", "precision")] == ["tensorrt", "cuda:0", "fp32"]
    assert outcome.json["hardware"]["gpu"] == "Stand-in"
    assert "Stand-in is there." in outcome.err
    run("--device", "cpu", "--length", 1024, name=name, out="cpu")
    assert predictions(tmp_path / "run") == predictions(tmp_path / "cpu")


def test_export_builds_the_plans_where_there_is_a_gpu_and_python_loads_them(
    qaeval, fake_gpu, checkpoint, reader, tmp_path
):
    qaeval("export", "--checkpoint", checkpoint("bart-gen"), "--target", "tensorrt", "--out", tmp_path / "out")
    assert [build.tf32 for build in fake_gpu.builds] == [False, False]
    found, expected = (
        Reader.load(f).answer_batch(pairs(mixed_questions())) for f in (tmp_path / "out", reader("bart-gen").path)
    )
    assert len(fake_gpu.builds) == 2
    assert assert_same_answers(found, expected, 0.02) > 3


def test_export_without_a_gpu_says_that_plans_come_later(qaeval, checkpoint, tmp_path):
    outcome = qaeval("export", "--checkpoint", checkpoint("t5-span"), "--target", "tensorrt", "--out", tmp_path / "out")
    assert "plans will be built at the first run" in outcome.err
    assert "for tensorrt in bf16" in outcome.out
    assert "onnx on cpu" in qaeval("run", "--reader", tmp_path / "out", "--data", "sample", "--limit", 1).out
    with pytest.raises(InputError, match="no NVIDIA GPU"):
        Reader.load(tmp_path / "out")
    with pytest.raises(InputError, match="--target cpu"):
        Reader.load(tmp_path / "out", backend="onnx", device="cpu")
    assert Reader.load(export_reader(tmp_path / "out", tmp_path / "cpu")).answer("Who?", "Me").windows == 1


def test_plans_are_keyed_by_content_profiles_version_and_gpu_but_not_by_data(run, fake_gpu, monkeypatch):
    def builds(*options, **keywords):
        before = len(fake_gpu.builds)
        run("--fresh", "--precision", "fp32", *options, **keywords)
        return len(fake_gpu.builds) - before

    assert builds() == 1
    assert builds("--data", "sample", "--limit", 2, "--length", 300, "--max-answer-tokens", 3) == 0
    assert builds(name="electra") == 1
    assert [(build.tf32, build.timings) for build in fake_gpu.builds] == [(False, b""), (False, b".")]
    fake_gpu.driver.reported_memory //= 32
    assert builds() == 1
    monkeypatch.setattr(fake_tensorrt, "__version__", "11.1.0")
    assert builds() == 1
    fake_gpu.gpus[0] = dataclasses.replace(fake_gpu.gpus[0], name="Another")
    assert builds() == 1


def test_nothing_is_built_allocated_or_bound_anew_while_the_clock_runs(run, fake_gpu, monkeypatch):
    answer, seen = Pipeline.answer, []

    def watched(pipeline, *arguments):
        for shard in answer(pipeline, *arguments):
            assert not any(fake_gpu.driver.queues.values())  # so each timer ended after a synchronisation
            seen.append((len(fake_gpu.builds), fake_gpu.driver.allocations, fake_gpu.driver.captures))
            yield shard

    monkeypatch.setattr(Pipeline, "answer", watched)
    run("--precision", "fp32", "--data", "sample", name="t5-gen")
    assert len(seen) == 5  # the warm-up and four sets
    assert len(set(seen)) == 1
    assert fake_gpu.driver.replays > fake_gpu.driver.captures > 0


def test_the_next_batch_is_queued_before_the_host_waits_for_one(run, fake_gpu, monkeypatch):
    warm_up, met, both_wait = Pipeline.warm_up, [], threading.Barrier(2, timeout=60)

    def then_hold_the_first_waits(pipeline):
        warm_up(pipeline)
        fake_gpu.driver.before_waiting = lambda: met or met.append(both_wait.wait())

    monkeypatch.setattr("qaeval.engine.utils.hardware.cores", lambda: 16)
    monkeypatch.setattr(Pipeline, "warm_up", then_hold_the_first_waits)
    run("--precision", "fp32")
    assert sorted(met) == [0, 1]


def test_a_stopped_run_resumes_from_the_shards_that_were_batched_together(run, tmp_path, monkeypatch):
    monkeypatch.setattr("qaeval.engine.runtime.shards.SHARD_QUESTIONS", 2)
    monkeypatch.setattr("qaeval.engine.backends.gpu.shapes.SHARDS_TOGETHER", 2)
    collect, calls = PendingShard.collect, itertools.count()

    def fail_at_the_second(shard):
        if next(calls) == 2:  # the warm-up comes first
            raise RunError("Stopped.")
        return collect(shard)

    monkeypatch.setattr(PendingShard, "collect", fail_at_the_second)
    run("--precision", "fp32", code=1)
    assert len(predictions(tmp_path / "run")) == 4
    assert "answered 4 of" in run("--precision", "fp32").err
    run("--device", "cpu", out="cpu")
    assert predictions(tmp_path / "run") == predictions(tmp_path / "cpu")


@pytest.mark.parametrize(
    "method",
    [
        name
        for kind in vars(fake_tensorrt).values()
        if isinstance(kind, type)
        for name, member in vars(kind).items()
        if hasattr(member, "arguments")
    ],
)
def test_every_return_value_is_checked(run, fake_gpu, method):
    fake_gpu.failing = method
    error = run(code=1).err
    assert "TensorRT could not" in error
    assert "made to fail" in error


@pytest.mark.parametrize(
    ("tamper", "message"),
    [(lambda values: values + 0.01, "off by 0.01"), (lambda values: values * np.nan, "not finite")],
)
@pytest.mark.parametrize("name", ["bert", "t5-gen"])
def test_a_gpu_that_differs_from_the_cpu_is_refused_with_no_fallback(run, fake_gpu, name, tamper, message):
    fake_gpu.tamper = tamper
    assert message in run("--precision", "fp32", name=name, code=1).err


def test_the_stand_in_rejects_unset_addresses_shapes_outside_the_profile_and_early_reads(
    fake_gpu, reader, graphs, tmp_path, monkeypatch
):
    folder, described = graphs("bert", "tensorrt", "fp32")
    backend = BACKENDS["tensorrt", "cuda"].open(
        gpu_config(reader("bert").card, folder, described, fake_gpu.gpus[0], 16, tmp_path)
    )
    int32 = np.dtype(np.int32)
    with pytest.raises(RunError, match="outside the profile"):
        backend._programs[0].bind({"ids": Tensor(0, (1, 136), int32)}, {}, 128)()
    with pytest.raises(RunError, match="not set"):
        backend._programs[0].bind({"ids": Tensor(0, (1, 136), int32)}, {}, 256)()
    batch = Batch(np.zeros(8, np.int32), np.int32([[8, 1, 7, 1]]))
    assert np.isfinite(backend.spans(batch, 3).score).all()
    monkeypatch.setattr(CudaDevice, "record", lambda device: lambda: None)
    assert np.isnan(backend.spans(batch, 3).score).all()


@pytest.mark.parametrize(("room", "halvings", "code"), [(600, 2, 0), (0, None, 1)])
def test_running_out_of_memory_halves_the_batch_a_bounded_number_of_times(
    run, tmp_path, monkeypatch, room, halvings, code
):
    spans, warm_up = GpuBackend.spans, Pipeline.warm_up

    def cramped(backend, batch, cap):
        if batch.rows * backend.limits.width(batch.width) > room:
            raise OutOfMemoryError("The GPU is out of memory.")
        return spans(backend, batch, cap)

    def then_fill_the_memory(pipeline):
        warm_up(pipeline)
        monkeypatch.setattr(GpuBackend, "spans", cramped)

    run("--device", "cpu", out="cpu")
    monkeypatch.setattr(Pipeline, "warm_up", then_fill_the_memory)
    error = run("--precision", "fp32", code=code).err
    if code:
        assert "does not fit" in error
    else:
        assert error.count("batches are halved") == halvings
        assert predictions(tmp_path / "run") == predictions(tmp_path / "cpu")


def test_buffers_that_do_not_fit_halve_the_budget_a_bounded_number_of_times(run, fake_gpu):
    fake_gpu.driver.memory = 1_000_000
    assert run("--precision", "fp32", name="bart-gen").err.count("batches are halved") == 2
    assert len(fake_gpu.driver.queues) == 4  # a stream to ask for the free memory, and a new one for each attempt
    fake_gpu.failing, fake_gpu.reason = "deserialize_cuda_engine", "Error Code 2: OutOfMemory"
    error = run(code=1, out="other").err
    assert (error.count("batches are halved"), "--device cpu" in error) == (4, True)


def test_a_build_that_only_warns_of_its_lack_of_memory_is_halved(run, fake_gpu, monkeypatch):
    build, refusals = fake_tensorrt.Builder.build_serialized_network, iter(["Could not find any implementation"])

    def short_of_memory(builder, network, config):
        for error in refusals:
            builder._logger.log(fake_tensorrt.ILogger.Severity.WARNING, "Tactic Device memory is insufficient to use")
            return builder._logger.log(fake_tensorrt.ILogger.Severity.ERROR, error)
        return build(builder, network, config)

    monkeypatch.setattr(fake_tensorrt.Builder, "build_serialized_network", short_of_memory)
    assert run().err.count("batches are halved") == 1


def test_weights_that_outgrow_the_free_memory_are_refused_before_any_build(run, fake_gpu):
    fake_gpu.driver.reported_memory = 10_000
    error = run(name="qwen2", code=1).err
    assert ("The weights of qwen2 take" in error, "--length" in error, fake_gpu.builds) == (True, False, [])


@pytest.mark.parametrize(("name", "precision"), [("roberta", "fp16"), ("bart-gen", "fp32"), ("bert", "bf16")])
def test_the_check_of_make_test_gpu_works(qaeval, reader, fake_gpu, tmp_path, name, precision):
    fake_gpu.gpus[0] = dataclasses.replace(fake_gpu.gpus[0], capability=(7, 5))
    measured = check_against_cpu(qaeval, reader(name).path, "tensorrt", precision, tmp_path)
    assert ("refused" if precision == "bf16" else "of 36 answers changed") in measured


def test_every_profile_that_a_run_can_use_is_checked(run, monkeypatch):
    spans = GpuBackend.spans

    def wrong_when_wide(backend, batch, cap):
        found = spans(backend, batch, cap)
        return found._replace(score=found.score + (batch.width > 1024))

    monkeypatch.setattr(GpuBackend, "spans", wrong_when_wide)
    assert "off by 1" in run("--precision", "fp32", "--length", 1100, name="preset:t5_e_ext", code=1).err
