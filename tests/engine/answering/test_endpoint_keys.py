"""A key goes only to the endpoint that it was given for, and never into a file, a log or a message."""

import base64
import logging
import traceback

import httpx2
import pytest

import qaeval
from qaeval.engine.answering.endpoint import Endpoint, names_endpoint, parse_endpoint
from qaeval.engine.utils.errors import InputError, QaevalError
from support.chat_server import Response, completion, error, questions, right

KEY = "sk-s3cr3t-0123456789"
AMBIENT = {
    "OPENAI_API_KEY": "ambient-key",
    "OPENAI_ADMIN_KEY": "ambient-admin",
    "OPENAI_ORG_ID": "ambient-org",
    "OPENAI_PROJECT_ID": "ambient-project",
    "OPENAI_CUSTOM_HEADERS": "X-Team: ambient-team\nAuthorization: Bearer ambient-header",
}


@pytest.fixture
def ambient(monkeypatch):
    for name, value in (AMBIENT | {"MY_KEY": KEY}).items():
        monkeypatch.setenv(name, value)


def test_nothing_of_openais_settings_goes_to_another_host(serve, ambient, monkeypatch):
    server, other = serve(), serve()
    for name in ("OPENAI_BASE_URL", "http_proxy", "HTTP_PROXY"):
        monkeypatch.setenv(name, other.origin)
    monkeypatch.setenv("no_proxy", "")
    qaeval.evaluate(server.reader, questions(1))
    qaeval.evaluate(server.reader, questions(1), api_key_env="MY_KEY")
    assert [request.headers.get("authorization") for request in server.requests] == [None, f"Bearer {KEY}"]
    assert "ambient" not in str(server.requests) and not other.requests


@pytest.mark.parametrize(
    ("url", "gets_it"),
    [
        ("https://api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://api.openai.com:8443/v1", False),
    ],
)
def test_only_openais_own_host_gets_its_key(ambient, monkeypatch, url, gets_it):
    sent = []

    def handle(_, request):
        sent.append(request.headers)
        return httpx2.Response(200, json=completion("Dock 0").body)

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle)  # nothing is dialled
    assert qaeval.evaluate(f"gpt@{url}", questions(1)).em == 100
    expected = ("Bearer ambient-key", "ambient-org") if gets_it else (None, None)
    assert (sent[0].get("authorization"), sent[0].get("openai-organization")) == expected
    if gets_it:
        monkeypatch.delenv("OPENAI_API_KEY")
        with pytest.raises(InputError, match="Set OPENAI_API_KEY"):
            qaeval.evaluate(f"gpt@{url}", questions(1))


@pytest.mark.parametrize("status", [301, 307])
def test_a_redirect_is_named_and_not_followed(serve, status):
    other = serve()
    server = serve(lambda _: Response(status, "", {"Location": f"{other.url}/chat/completions?key={KEY}"}))
    with pytest.raises(InputError, match=f"redirects to {other.url}, and"):
        qaeval.evaluate(Endpoint(server.url, "tiny", KEY), questions(1))
    assert not other.requests


@pytest.mark.parametrize("where", ["key", "password", "query"])
@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_no_credential_is_written_or_said(serve, caplog, tmp_path, where, status):
    caplog.set_level(logging.DEBUG)
    server = serve(lambda request: right(request) if status == 200 else error(status, f"Bad: {request[1:3]}"))
    basic = base64.b64encode(f"me:{KEY}".encode()).decode()
    endpoint, received = {
        "key": (Endpoint(server.url, "tiny", KEY), f"Bearer {KEY}"),
        "password": (parse_endpoint(f"tiny@{server.url.replace('//', f'//me:{KEY}@')}"), f"Basic {basic}"),
        "query": (parse_endpoint(f"tiny@{server.url}?key={KEY}"), f"/v1/chat/completions?key={KEY}"),
    }[where]
    try:
        run = qaeval.evaluate(endpoint, questions(2), version="1")
        shown = f"{run} {qaeval.report([run], out=tmp_path / 'report.html')}"
        assert run.results["endpoint"] == f"tiny@{server.url}"
    except QaevalError as failure:
        assert status != 200
        shown = "".join(traceback.format_exception(failure))
    assert received in str(server.requests)
    written = "".join(path.read_bytes().decode("latin-1") for path in tmp_path.rglob("*") if path.is_file())
    for text in (shown, repr(endpoint), caplog.text, written):
        assert KEY not in text and basic not in text


def test_a_judge_has_its_own_key(serve, ambient, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "for-the-judge")
    reader, judge = serve(lambda _: completion("By the water")), serve(lambda _: completion("Yes."))
    for own, header in ((None, None), ("JUDGE_KEY", "Bearer for-the-judge")):
        options = {"api_key_env": "MY_KEY", "judge": judge.reader, "judge_api_key_env": own}
        assert qaeval.evaluate(reader.reader, questions(1), **options, name=str(own)).correct == 100
        assert judge.requests[-1].headers.get("authorization") == header
    assert {request.headers["authorization"] for request in reader.requests} == {f"Bearer {KEY}"}


def test_what_could_be_for_either_of_two_endpoints_is_refused(serve, ambient):
    one, two, rows = serve(), serve(), questions(1)
    for readers, options, message in [
        ([one.reader, two.reader], {"api_key_env": "MY_KEY"}, "would send one key to"),
        ([one.reader, f"big@{one.url}"], {"price": "1,2"}, "is one price"),
        ([lambda pairs: ["a"]], {"api_key_env": "MY_KEY", "judge": two.reader}, "judge_api_key_env"),
        ([one.reader], {"judge_api_key_env": "MY_KEY"}, "is for a judge that is an endpoint"),
        ([Endpoint(one.url, "tiny", "own")], {"api_key_env": "MY_KEY"}, "has its own api_key"),
        ([one.reader], {"api_key_env": KEY}, "variable that is not set"),
    ]:
        with pytest.raises(InputError, match=message) as raised:
            qaeval.evaluate(readers, rows, **options)
        assert KEY not in str(raised.value)
    shared = {"run": {"api-key-env": "MY_KEY", "data": "sample"}, "readers": [{"reader": one.reader}]}
    shared["readers"].append({"reader": two.reader, "name": "two"})
    with pytest.raises(InputError, match="would send one key to"):
        qaeval.study(shared)
    shared["run"] = {"judge": one.reader, "judge-api-key-env": "MY_KEY", "data": "sample"}
    shared["readers"][1]["run"] = {"judge": two.reader}
    with pytest.raises(InputError, match="a judge of its own"):
        qaeval.study(shared)
    assert not one.requests and not two.requests


@pytest.mark.parametrize(
    ("text", "model", "url"),
    [
        ("qwen3:8b@http://localhost:11434/v1/", "qwen3:8b", "http://localhost:11434/v1"),
        ("@cf/meta/llama@https://me:p%40ss@Host.example/a/v1?key=1", "@cf/meta/llama", "https://host.example/a/v1"),
        ("org/model@2024@http://[::1]:8000/v1", "org/model@2024", "http://[::1]:8000/v1"),
    ],
)
def test_how_an_endpoint_is_written(text, model, url):
    endpoint = parse_endpoint(text)
    assert names_endpoint(text) and (endpoint.model, endpoint.base_url) == (model, url)


def test_a_revision_is_no_url():
    assert not any(map(names_endpoint, ["org/model@main", "org/model@v1.0", "m@refs/pr/1", "m@release/v1", "a/b"]))


@pytest.mark.parametrize(
    "text",
    [
        "tiny@localhost:11434/v1",
        "tiny@host.example/v1",
        f"http://me:{KEY}@127.0.0.1/v1",
        f"tiny@ftp://me:{KEY}@127.0.0.1/v1",
        f"tiny@http://me:{KEY}/x@127.0.0.1/v1",
        f"tiny@http://me:12/{KEY}@127.0.0.1/v1",
        "tiny@http://",
    ],
)
def test_a_badly_written_endpoint_is_refused_and_not_quoted(qaeval_command, text):
    for option in ("--reader", "--judge", "--checkpoint"):
        said = qaeval_command("run", option, text, "--data", "sample", code=2).err
        assert "endpoint" in said and KEY not in said
