"""What OpenAI, vLLM, Ollama and llama.cpp answer, in their own shapes. None of it is a wrong answer in silence."""

import socket

import pytest

import qaeval
from qaeval.engine.answering.endpoint import Endpoint
from qaeval.engine.answering.endpoint_chat import THOUGHT_TOKENS
from qaeval.engine.answering.endpoint_client import RETRIES
from qaeval.engine.utils.errors import InputError, RunError
from support.chat_server import DROP, HANG, Response, asked, completion, error, questions, right, text_of


def predictions(run):
    return run.records["prediction"].to_pylist()


def only_set(run):
    (entry,) = run.sets.values()
    return entry


@pytest.mark.parametrize(
    "fault", [error(429, "Slow down"), error(500, "Oops"), Response(502, "<h1>Bad</h1>"), DROP, HANG]
)
def test_a_passing_fault_is_retried(serve, fault):
    server = serve(lambda request: fault if request.number in (0, 3) else right(request))
    run = qaeval.evaluate(server.reader, questions(6), timeout=1 if fault == HANG else 60)
    assert run.em == 100 and len(server.requests) >= 8 and only_set(run).input_tokens == 60


def test_the_client_waits_as_long_as_retry_after_says(serve, monkeypatch):
    waits = []
    monkeypatch.setattr("openai._base_client.time.sleep", waits.append)
    server = serve(lambda request: right(request) if request.number else error(429, "Wait", {"Retry-After": "7"}))
    assert qaeval.evaluate(server.reader, questions(1)).em == 100
    assert waits == [pytest.approx(7, abs=0.5)]


TOO_LONG = "This model's maximum context length is 4096 tokens. 'max_tokens' or 'max_completion_tokens' is too large"
ALWAYS = RETRIES + 1
FAILURES = {
    "rate": (error(429, "Rate limit reached"), RunError, "limits the rate.*lower `concurrency`", ALWAYS),
    "a wait of an hour": (error(429, "Daily limit", {"Retry-After": "3600"}), RunError, "limits the rate", 1),
    "quota": (error(429, "You exceeded your quota", code="insufficient_quota"), RunError, "quota.*used up", 1),
    "credit": (error(402, "Payment required"), RunError, "quota.*used up", 1),
    "5xx": (error(503, "Loading model"), RunError, "failed on question q0 .503: Loading model", ALWAYS),
    "dropped": (DROP, RunError, "connection to .* failed: .*disconnected", ALWAYS),
    "no key": (error(401, "Invalid API Key"), InputError, "needs a key.*api_key_env=NAME", 1),
    "forbidden": (error(403, "Not for you"), RunError, "403: Not for you.*what the key allows", 1),
    "OpenAI's model": (error(404, "The model `tiny:1b` does not exist"), InputError, "has no model tiny:1b", 1),
    "Ollama's model": (error(404, 'model "tiny:1b" not found, try pulling it first'), InputError, "no model.*pull", 1),
    "vLLM's model": (Response(404, {"message": "The model `x` does not exist."}), InputError, "has no model", 1),
    "a web page": (Response(200, "<html>Sign in</html>"), InputError, "not a chat completion in JSON", 1),
    "other JSON": (Response(200, {"choices": []}), InputError, "not a chat completion in JSON", 1),
    "an error as 200": (error(200, "Provider returned error"), RunError, "failed on question q0", 1),
    "null": (completion(None), RunError, "gave no answer to question q0", 1),
    "only a thought": (completion("", reasoning_content="Dock 0"), RunError, "gave no answer.*parses thoughts", 1),
    "aborted": (completion("Do", "abort"), RunError, "gave no answer.*'abort'", 1),
    "vLLM's length": (error(400, TOO_LONG), RunError, "finds question q0 too long.*--max-model-len", 1),
    "llama.cpp's length": (
        error(400, "request (900 tokens) exceeds the available context size (512 tokens)"),
        RunError,
        "finds question q0 too long",
        1,
    ),
    "another field": (error(400, "Unknown parameter: 'foo'"), RunError, "rejects question q0.*extra_body", 1),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_for_good_stops_the_run_and_names_the_fix(serve, name, tmp_path):
    response, kind, message, attempts = FAILURES[name]
    server = serve(lambda _: response)
    with pytest.raises(kind, match=message):
        qaeval.evaluate(server.reader, questions(3), concurrency=1, out=tmp_path / "run")
    assert len(server.requests) == attempts and not (tmp_path / "run" / "results.json").exists()


def test_a_server_that_never_answers(serve):
    with pytest.raises(RunError, match=r"no reply in 0\.05 seconds.*raise `timeout`"):
        qaeval.evaluate(serve(lambda _: HANG).reader, questions(1), timeout=0.05)


def test_a_wrong_address(serve):
    with pytest.raises(InputError, match=r"no chat route.*as in tiny@http://127.0.0.1:\d+/v1$"):
        qaeval.evaluate(f"tiny@{serve().origin}", questions(1))
    assert qaeval.evaluate(f"tiny@{serve().url}/chat/completions/", questions(1)).em == 100
    with socket.socket() as closed, pytest.raises(RunError, match=r"refused.*that the server runs"):
        closed.bind(("127.0.0.1", 0))
        qaeval.evaluate(f"tiny@http://127.0.0.1:{closed.getsockname()[1]}/v1", questions(1))


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (completion(None, refusal="I cannot help with that."), "a refusal"),
        (completion("Dock", "content_filter"), "a content filter"),
        (error(400, "The prompt was filtered", code="content_filter"), "a content filter"),
        (completion(None, "length", reasoning="Wait, wait, wait"), "the thought did not end"),
    ],
)
def test_what_a_model_withholds_is_counted_and_is_no_abstention(serve, caplog, response, reason):
    rows = questions(4)
    rows[1]["answer"] = "unanswerable"
    run = qaeval.evaluate(serve(lambda request: response if asked(request) == 1 else right(request)).reader, rows)
    assert predictions(run) == ["Dock 0", None, "Dock 2", "Dock 3"] and run.correct == 75
    assert only_set(run).missing == 1 and "1 questions have no prediction" in str(run)
    assert f"no answer to 1 questions, such as q1: {reason}" in caplog.text


@pytest.mark.parametrize(
    "response",
    [
        completion("Dock 0", reasoning_content="It may be Dock 7."),
        completion("\n\nDock 0\n", reasoning="It may be Dock 7."),
        completion("<think>It may be Dock 7.</think>\n\nDock 0"),
        completion("It may be Dock 7.\n</think>Dock 0"),
        completion([{"type": "thinking", "thinking": "Dock 7"}, {"type": "text", "text": "Dock 0"}]),
        completion("<think>Dock 7. Or not.</think>Dock 0. That is where it is.", "length"),
    ],
)
def test_thoughts_are_left_out_and_hold_no_stop(serve, response):
    server = serve(lambda _: response)
    run = qaeval.evaluate(server.reader, questions(1), stop=".", max_answer_tokens=20)
    assert predictions(run) == ["Dock 0"] and not only_set(run).hit_cap and len(server.requests) == 1


def test_a_reply_that_was_cut_is_counted(serve):
    server = serve(lambda _: completion("The parcel is at", "length"))
    run = qaeval.evaluate(server.reader, questions(2))
    assert only_set(run).hit_cap == 2 and "2 reached" in str(run) and len(server.requests) == 2


@pytest.mark.parametrize(
    "spent",
    [
        completion("", "length", (10, 128)),
        completion(None, "length", (10, 128), reasoning_content="Hm"),
        completion("<think>Hm", "length", (10, 128)),
        completion("<think>Hm</think>Do", "length", (10, 128)),
    ],
)
def test_a_model_that_thinks_gets_room_unless_the_cap_is_the_users(serve, caplog, spent):
    server = serve(lambda request: right(request) if request.body["max_tokens"] > 1000 else spent)
    run = qaeval.evaluate(server.reader, questions(3), concurrency=1)
    assert [request.body["max_tokens"] for request in server.requests] == [128, *[128 + THOUGHT_TOKENS] * 3]
    assert run.em == 100 and only_set(run).output_tokens == 128 + 6 and "thinks before it answers" in caplog.text
    if "</think>" not in str(spent):
        with pytest.raises(RunError, match=r"spent all 50 tokens on thought.*max_answer_tokens=4096"):
            qaeval.evaluate(server.reader, questions(3), max_answer_tokens=50)


def test_thoughts_that_never_end_stop_the_run(serve):
    server = serve(lambda _: completion(None, "length", reasoning="Hm"))
    with pytest.raises(RunError, match="spent all 4,224 tokens on thought"):
        qaeval.evaluate(server.reader, questions(40), concurrency=1)
    assert len(server.requests) == 11


def test_a_model_that_refuses_max_tokens_and_temperature(serve, caplog):
    def reasoning(request):
        if "max_tokens" in request.body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in request.body:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        if request.body["max_completion_tokens"] < 1000:
            return error(400, "Could not finish the message because max_tokens or model output limit was reached.")
        return right(request)

    server = serve(reasoning)
    assert qaeval.evaluate(server.reader, questions(5), concurrency=1).em == 100
    assert len(server.requests) == 3 + 5 and caplog.text.count("refuses temperature 0") == 1
    with pytest.raises(RunError, match=r"rejects question.*temperature"):
        qaeval.evaluate(server.reader, questions(1), extra_body={"temperature": 0.5})


@pytest.mark.parametrize("usage", [None, (0, 0)])
def test_without_usage_the_cost_is_unknown_and_not_zero(serve, caplog, usage):
    server = serve(lambda request: right(request, usage=usage if asked(request) else (10, 2)))
    run = qaeval.evaluate(Endpoint(server.url, "tiny", price=(1, 2)), questions(3))
    assert run.em == 100 and (only_set(run).input_tokens, only_set(run).cost) == (None, None)
    assert "its cost is unknown" in caplog.text


def counting(count):
    """Answers with what `count` makes of the prompt's true tokens, of which each word has two."""
    return lambda request: completion("Dock 0", usage=(count(2 * len(text_of(request).split()), request), 2))


@pytest.mark.parametrize(("words", "kept"), [(1500, 2048), (1500, 1026), (400, 300)])
def test_a_prompt_that_the_server_cuts_in_silence_stops_the_run(serve, words, kept):
    server = serve(counting(lambda tokens, _: min(tokens, kept)))
    with pytest.raises(RunError, match=f"reads only {kept:,} tokens of question q0.*OLLAMA_CONTEXT_LENGTH"):
        qaeval.evaluate(server.reader, questions(1, " lorem" * words))


@pytest.mark.parametrize(
    "count",
    [
        lambda tokens, request: tokens if "and more." in text_of(request) else 300,  # it leaves cached tokens out
        lambda *_: 512,  # it counts nothing
        lambda _, request: 2048 + 9 * ("and more." in text_of(request)),  # it happens to be a window long
    ],
)
def test_a_low_count_alone_proves_no_cut(serve, count):
    server = serve(counting(count))
    run = qaeval.evaluate(server.reader, questions(6, " lorem" * 970), concurrency=1)
    assert only_set(run).questions == 6 and 6 < len(server.requests) <= 8


def test_ordinary_prompts_of_every_length_cost_few_further_requests(serve):
    rows = [row | {"context": "lorem " * (200 + n)} for n, row in enumerate(questions(330))]
    server = serve(counting(lambda tokens, _: tokens))
    qaeval.evaluate(server.reader, rows, concurrency=1)
    assert len(server.requests) == len(rows) + 1  # at 1,024 tokens


def test_a_prompt_that_only_just_fits_does_not_vouch_for_a_longer_one(serve):
    server = serve(counting(lambda tokens, _: min(tokens, 1024)))
    rows = [row | {"context": "lorem " * words} for row, words in zip(questions(2), (484, 600), strict=True)]
    with pytest.raises(RunError, match="reads only 1,024 tokens of question q1"):
        qaeval.evaluate(server.reader, rows, concurrency=1)
    assert len(server.requests) == 2 + 3


def test_a_prompt_that_fits_does_not_vouch_for_one_that_is_halved(serve):
    server = serve(counting(lambda tokens, _: tokens if tokens <= 2048 else 1026))
    rows = [row | {"context": "lorem " * words} for row, words in zip(questions(2), (485, 1010), strict=True)]
    with pytest.raises(RunError, match="reads only 1,026 tokens of question q1"):
        qaeval.evaluate(server.reader, rows, concurrency=1)
    assert len(server.requests) == 2 + 3
