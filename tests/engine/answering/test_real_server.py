"""llama.cpp's server, with the same weights as a local reader. It needs `llama-server` and the package gguf."""

import shutil
import socket
import subprocess
import time
from contextlib import suppress
from types import SimpleNamespace

import httpx2
import pytest
import transformers

import qaeval
from qaeval.engine.kinds.checkpoints import find_checkpoint
from qaeval.engine.utils.errors import InputError, RunError
from support.data import sample_questions

pytestmark = pytest.mark.slow
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLOSE_CALL = 0.1  # of the margin between the two best tokens. The server's weights and cache have half precision.
ROWS = [{"question": q.text, "context": q.context, "answer": q.answers[0]} for q in sample_questions("short")]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on the PATH.")
    pytest.importorskip("gguf")
    from benchmarks.peers.on_llamacpp import convert

    folder = tmp_path_factory.mktemp("served")
    convert(SimpleNamespace(checkpoint=str(find_checkpoint(SMOL).folder), folder=folder, variant="f16"))
    (folder / "chat.jinja").write_text(transformers.AutoTokenizer.from_pretrained(SMOL).chat_template)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "--offline", "--host", "127.0.0.1", "--port", port, "--api-key", "local-key", "--jinja"]
    command += ["--model", folder / "f16/model.gguf", "--chat-template-file", folder / "chat.jinja"]
    command += ["--parallel", 2, "--ctx-size", 2048, "--threads", 1]
    command += ["--override-kv", "tokenizer.ggml.pre=str:smollm,tokenizer.ggml.add_bos_token=bool:false"]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as process:
        try:
            while not is_ready(port):
                assert process.poll() is None
                time.sleep(0.2)
            yield qaeval.Endpoint(f"http://127.0.0.1:{port}/v1", "smol", "local-key", concurrency=2)
        finally:
            process.kill()


def is_ready(port):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success


def test_a_served_model_gives_the_local_readers_answers(served, shared_exports, record_property):
    prompts = {"plain": {}, "shown": {"system": "Answer with a phrase from the text.", "examples": ROWS[-2:]}}
    options = {"prompts": prompts, "max_answer_tokens": 24, "precision": "fp32"}
    runs = qaeval.evaluate([SMOL, served], ROWS[:-2], **options)
    for local, remote in zip(runs[:2], runs[2:], strict=True):
        pairs = list(zip(local.records.to_pylist(), remote.records.to_pylist(), strict=True))
        margins = [ours["margin"] for ours, theirs in pairs if ours["prediction"] != theirs["prediction"]]
        record_property("equal", f"{remote.results['reader']}: {len(pairs) - len(margins)} of {len(pairs)}, {margins}")
        assert all(ours["tokens"] == theirs["input_tokens"] for ours, theirs in pairs)
        assert len(margins) < len(pairs) / 5 and all(margin < CLOSE_CALL for margin in margins)


def test_its_refusals_are_understood(served):
    with pytest.raises(InputError, match="needs a key"):
        qaeval.evaluate(str(served), ROWS[:1])
    with pytest.raises(RunError, match="too long"):
        qaeval.evaluate(served, [ROWS[0] | {"context": ROWS[0]["context"] * 40}])
