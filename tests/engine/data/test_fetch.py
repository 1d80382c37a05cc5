"""Downloads, against a loopback server that serves small stand-ins for the official files."""

import gzip
import hashlib
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest

from qaeval.engine.data import catalog
from support.data import mrqa_lines, sample_questions


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/")
            httpd.requests[name] += 1
            body, faults = bodies[name], httpd.faults.get(name, [])
            fault = faults.pop(0) if faults else None
            self.send_response(503 if fault == "busy" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write({"cut": body[:50], "wrong": body[::-1]}.get(fault, body))

        def log_message(self, *_):
            pass

    official, bodies = list(catalog.OFFICIAL_FILES), {}
    for index, file in enumerate(official):
        body = gzip.compress(mrqa_lines(sample_questions("short")[index : index + 2], file.set, file.split).encode())
        bodies[file.relative_path] = body
        digest = hashlib.sha256(body).hexdigest()
        catalog.OFFICIAL_FILES[index] = msgspec.structs.replace(file, sha256=digest, bytes=len(body), questions=2)
    httpd = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    httpd.requests, httpd.faults = Counter(), {}
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("QAEVAL_MIRROR", f"http://127.0.0.1:{httpd.server_port}")
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    yield httpd
    httpd.shutdown()
    httpd.server_close()
    catalog.OFFICIAL_FILES[:] = official


def downloaded(tmp_path):
    return sorted(path.name for path in (tmp_path / "workspace/data").glob("*/*"))


def test_files_are_downloaded_once(server, qaeval, tmp_path):
    for _ in range(2):
        assert len(qaeval("data", "fetch", "--split", "all").out.splitlines()) == 18
    assert set(server.requests.values()) == {1}
    assert qaeval("data", "list").out.count("yes") == len(downloaded(tmp_path)) == 18


def test_a_failed_download_is_retried(server, qaeval, tmp_path):
    server.faults["dev/DROP.jsonl.gz"] = ["cut", "busy"]
    qaeval("data", "fetch", "--sets", "drop")
    assert server.requests == {"dev/DROP.jsonl.gz": 3}
    assert downloaded(tmp_path) == ["DROP.jsonl.gz"]


@pytest.mark.parametrize(("fault", "message"), [("cut", "failed"), ("wrong", "checksum"), ("busy", "503")])
def test_a_download_that_keeps_failing_leaves_no_file(server, qaeval, tmp_path, fault, message):
    server.faults["dev/DROP.jsonl.gz"] = [fault] * 9
    assert message in qaeval("data", "fetch", "--sets", "DROP,RACE", code=1).err
    assert downloaded(tmp_path) == ["RACE.jsonl.gz"]


def test_a_damaged_copy_is_downloaded_again(server, qaeval, tmp_path):
    qaeval("data", "fetch", "--sets", "DROP")
    path = tmp_path / "workspace/data/dev/DROP.jsonl.gz"
    good = path.read_bytes()
    path.write_bytes(good[:-1])
    qaeval("data", "fetch", "--sets", "DROP")
    assert path.read_bytes() == good


def test_with_no_network_the_error_says_how_to_pass_data(server, qaeval, reader):
    server.shutdown()
    server.server_close()
    error = qaeval("run", "--reader", reader("bert").path, code=2).err
    assert "cannot reach" in error
    assert "--data PATH" in error


def test_export_then_run_covers_all_twelve_sets(server, qaeval, checkpoint):
    qaeval("export", "--reader", "bart_e_ext", "--backbone", checkpoint("bart-gen"))
    results = qaeval("run", "--length", "full", "--json").json
    assert list(results["sets"]) == list(catalog.DOMAINS)
    assert len(results["sets"]) == 12
    assert all(entry["official"] and entry["questions"] == 2 for entry in results["sets"].values())
    assert [average["sets"] for average in results["averages"].values()] == [6, 6]
    assert (results["length"], results["effective_length"], results["untrained"]) == ("full", 1024, True)


def test_the_other_sets_run_when_one_cannot_be_had(server, qaeval, reader):
    server.faults["dev/BioASQ.jsonl.gz"] = ["busy"] * 9
    outcome = qaeval("run", "--reader", reader("bert").path, "--json", code=1)
    assert len(outcome.json["sets"]) == 11
    assert list(outcome.json["missing_sets"]) == ["BioASQ"]
    assert "Could not get BioASQ" in outcome.err
