from contextlib import ExitStack

import pytest

from support.chat_server import ChatServer, right


@pytest.fixture
def serve(monkeypatch):
    """Starts a server that answers by a function. The client's own waits between attempts are a hundredth as long."""
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.005)
    monkeypatch.setattr("openai._base_client.MAX_RETRY_DELAY", 0.08)
    with ExitStack() as stack:
        yield lambda respond=right: stack.enter_context(ChatServer(respond))
