"""A server with OpenAI's chat route, on loopback. A test says how it answers each request."""

import json
import re
import threading
import time
from collections import namedtuple
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Request = namedtuple("Request", "number path headers body")
Response = namedtuple("Response", "status body headers", defaults=[{}])
DROP, HANG = "drop the connection", "never answer"


def text_of(request):
    return " ".join(message["content"] for message in request.body["messages"])


def asked(request):
    """The number of a question of `questions`."""
    return int(re.findall(r"parcel (\d+)\?", text_of(request))[-1])


def questions(count, filler=""):
    """Three to a context, which lie far apart."""
    contexts = max(1, count // 3)
    return [
        {"id": f"q{n}", "question": f"Where is parcel {n}?", "answer": f"Dock {n}"}
        | {"context": f"List {n % contexts}. Each parcel is at the dock with its number.{filler}"}
        for n in range(count)
    ]


def completion(content, finish_reason="stop", usage=(10, 2), **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content} | message,
        "finish_reason": finish_reason,
    }
    counts = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return Response(200, {"object": "chat.completion", "choices": [choice]} | ({"usage": counts} if usage else {}))


def error(status, message, headers=None, **fields):
    """The client is told to retry at once, where it retries."""
    return Response(status, {"error": {"message": message} | fields}, headers or {"retry-after-ms": "1"})


def right(request, **more):
    return completion(f"Dock {asked(request)}", **more)


class ChatServer(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False

    def __init__(self, respond=right):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond, self.requests, self.times = respond, [], []
        self.lock, self.ended = threading.Lock(), threading.Event()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.reader = f"tiny:1b@{self.url}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.ended.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            request = Request(len(server.requests), self.path, {k.lower(): v for k, v in self.headers.items()}, body)
            server.requests.append(request)
            server.times.append(time.monotonic())
        known = self.path.partition("?")[0] == "/v1/chat/completions"
        response = server.respond(request) if known else Response(404, "404 page not found")
        if response in (DROP, HANG):
            server.ended.wait(None if response == HANG else 0)
            self.close_connection = True
            return
        is_text = isinstance(response.body, str)
        sent = (response.body if is_text else json.dumps(response.body)).encode()
        self.send_response(response.status)
        own = {"Content-Type": "text/html" if is_text else "application/json", "Content-Length": len(sent)}
        for name, value in (own | response.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(sent)

    def log_message(self, *_):
        pass
