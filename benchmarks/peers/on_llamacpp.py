"""llama.cpp's server on loopback, with its prompt cache. The variant is `f16` or `q8_0`."""

import ctypes
import json
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import gguf
import transformers

from ..plain import Pair
from ..plain_chat import ChatPrompts, Ids, by_context
from . import Answerer, Job, atomic_conversion

_SLOT_TOKENS, _PR_SET_PDEATHSIG = 1024, 1


def _program() -> str:
    if not (path := Path(sys.prefix, "bin", "llama-server")).exists():
        raise FileNotFoundError("llama-server has not been built. make bench-llm tries that, with a C++ compiler")
    return str(path)


def convert(job: Job) -> None:
    if (folder := Path(job.folder, job.variant)).exists():
        return
    model = transformers.AutoModelForCausalLM.from_pretrained(job.checkpoint)
    config, form = model.config, gguf.GGMLQuantizationType[job.variant.upper()]
    if config.model_type != "llama" or config.rope_parameters["rope_type"] != "default":
        raise ValueError("this benchmark writes GGUF only for Llama with plain rotary positions")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    with atomic_conversion(folder) as scratch:
        writer = gguf.GGUFWriter(scratch / "model.gguf", "llama")
        _describe(writer, config, json.loads(Path(job.checkpoint, "tokenizer.json").read_bytes()))
        for name, parameter in model.named_parameters():
            tensor, own = parameter.detach().float().numpy(), names.get_name(name, (".weight",))
            if own is None:
                raise ValueError(f"GGUF has no name for {name}")
            if "q_proj" in name or "k_proj" in name:  # llama.cpp turns neighbouring channels together
                tensor = (
                    tensor.reshape(-1, 2, config.head_dim // 2, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
                )
            if tensor.ndim == 1:
                writer.add_tensor(own, tensor)
            else:
                writer.add_tensor(own, gguf.quantize(tensor, form), raw_dtype=form)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def _describe(writer: Any, config: Any, tokenizer: dict[str, Any]) -> None:
    """Prompts are sent as ids, so the vocabulary serves only to find a line break."""
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    vocabulary, special = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in range(len(vocabulary))]
    )
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)


class _Server:
    def __init__(self, job: Job, slots: int) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        options = {"model": Path(job.folder, job.variant, "model.gguf"), "host": "127.0.0.1", "port": self._port}
        options |= {"parallel": slots, "ctx-size": slots * _SLOT_TOKENS, "threads": job.threads}
        command = [
            _program(),
            "--offline",
            *(word for name, value in options.items() for word in (f"--{name}", str(value))),
        ]
        # The worker is ended by a kill, which its server must not outlive.
        process = subprocess.Popen(
            command, preexec_fn=lambda: ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        )
        while not self._is_ready():
            if process.poll() is not None:
                raise RuntimeError(f"llama-server ended with code {process.returncode}")
            time.sleep(0.2)

    def _is_ready(self) -> bool:
        try:
            return self._request("GET", "/health").get("status") == "ok"
        except ConnectionError:
            return False

    def _request(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        connection = HTTPConnection("127.0.0.1", self._port)
        connection.request(method, path, json.dumps(body) if body else None)
        return json.load(connection.getresponse())

    def complete(self, prompt: Ids, chat: ChatPrompts, slot: int) -> Ids:
        body = {"prompt": prompt, "n_predict": chat.cap, "id_slot": slot, "cache_prompt": True, "return_tokens": True}
        body |= {"samplers": ["top_k"], "top_k": 1, "stop": [] if chat.whole else ["\n"]}
        return self._request("POST", "/completion", body)["tokens"]


def load(job: Job) -> Answerer:
    """Each slot has a cache of its own, so it takes a run of questions that are sorted by context."""
    chat, server = ChatPrompts(job.checkpoint, job.template), _Server(job, job.slots)

    def answer(pairs: Sequence[Pair], batch_size: int) -> list[str]:
        prompts, order, answers = chat.prompts(pairs), [number for group in by_context(pairs) for number in group], {}

        def serve(slot: int) -> None:
            for number in order[len(order) * slot // job.slots : len(order) * (slot + 1) // job.slots]:
                answers[number] = chat.text(server.complete(prompts[number], chat, slot))

        with ThreadPoolExecutor(job.slots) as threads:
            list(threads.map(serve, range(job.slots)))
        return [answers[number] for number in range(len(pairs))]

    return answer
