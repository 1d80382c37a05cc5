"""A whole run's rate against an endpoint that takes 200 ms a request, beside the ideal: concurrency / 0.2 s.

The endpoint is a mock on loopback, in a process of its own. The run stores, scores and writes each answer.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import re
import socket
import time
from contextlib import suppress
from tempfile import TemporaryDirectory

import qaeval
from qaeval.engine.data.file import read_questions
from qaeval.engine.data.sources import SAMPLE

from .common import launch

_CHOICE = {"message": {"role": "assistant", "content": "In the old town"}, "finish_reason": "stop"}
_BODY = json.dumps({"choices": [_CHOICE], "usage": {"prompt_tokens": 200, "completion_tokens": 4}}).encode()
_RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(_BODY), _BODY)


def serve(listener: socket.socket, seconds: float) -> None:
    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while length := re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"), re.I):
                await reader.readexactly(int(length[1]))
                await asyncio.sleep(seconds)
                writer.write(_RESPONSE)
        writer.close()

    async def forever() -> None:
        await (await asyncio.start_server(answer, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(forever())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=2000)
    parser.add_argument("--concurrency", type=int, nargs="+", default=[8, 64])
    parser.add_argument("--seconds", type=float, default=0.2)
    arguments = parser.parse_args()
    base = [question for _, question in read_questions(SAMPLE / "short.jsonl")]
    rows = [
        {"question": f"{question.text} {number}", "context": question.context, "answers": list(question.answers)}
        for number in range(arguments.questions)
        for question in [base[number % len(base)]]
    ]
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener, TemporaryDirectory() as home:
        os.environ["QAEVAL_HOME"] = home
        server = multiprocessing.get_context("spawn").Process(
            target=serve, args=(listener, arguments.seconds), daemon=True
        )
        server.start()
        reader = f"mock@http://127.0.0.1:{listener.getsockname()[1]}/v1"
        qaeval.evaluate(reader, rows[:8])  # the imports, and the mock's start
        print("| Concurrency | Questions/s | Of the ideal | With the call's start and end | CPU ms a question |")
        print("|--:|--:|--:|--:|--:|")
        for concurrency in arguments.concurrency:
            began, used = time.perf_counter(), time.process_time()
            rate = qaeval.evaluate(reader, rows, concurrency=concurrency).results["questions_per_s"]
            whole, cpu = len(rows) / (time.perf_counter() - began), (time.process_time() - used) / len(rows)
            ideal = concurrency / arguments.seconds
            print(f"| {concurrency} | {rate:.1f} | {rate / ideal:.1%} | {whole / ideal:.1%} | {1000 * cpu:.2f} |")
        server.kill()


if __name__ == "__main__":
    launch(main)
