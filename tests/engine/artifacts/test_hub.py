"""Revisions, gated models and the Hub's cache, against a stand-in for the Hub on the loopback."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import huggingface_hub.file_download
import pytest

import qaeval
from qaeval.engine import InputError
from qaeval.engine.kinds.checkpoints import find_checkpoint
from support import tiny

NAME, OLD, NEW = "someone/model", "a" * 40, "b" * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, parts = self.server, [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]
        if api := parts[0] == "api":
            parts = parts[2:]
        if "/".join(parts[:2]) != NAME:
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if hub.gated and not api:
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if (commit := hub.refs.get(parts[3], parts[3])) not in hub.commits:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        files = {file.name: file.read_bytes() for file in hub.commits[commit].iterdir()}
        tags = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        if parts[2] == "revision":
            listed = {"id": NAME, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
            return self.reply(200, {}, json.dumps(listed).encode())
        if parts[2] == "tree":
            tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": tags[name]} for name in files]
            return self.reply(200, {}, json.dumps(tree).encode())
        if parts[4] not in files:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        if parts[4] in hub.withheld:
            return self.reply(400, {})
        return self.reply(200, {"X-Repo-Commit": commit, "ETag": tags[parts[4]]}, files[parts[4]])

    do_HEAD = do_GET

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(checkpoint, tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.commits = {OLD: checkpoint("bert"), NEW: tiny.save(tiny.build("bert", seed=1), tmp_path / "new")}
    server.refs, server.gated, server.withheld = {"main": OLD, "v1": OLD, "refs/pr/2": NEW}, False, ()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
    monkeypatch.setattr(constants, "ENDPOINT", address)
    for module in (constants, huggingface_hub.file_download):  # older clients keep a copy in the second
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
    assert huggingface_hub.hf_hub_url(NAME, "config.json").startswith(address)
    assert huggingface_hub.HfApi().endpoint == address
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    yield server
    server.shutdown()
    server.server_close()


def test_a_revision_is_pinned_and_the_card_has_its_commit(hub):
    hub.refs["main"] = NEW
    for source, name, commit in (
        (NAME, "model", NEW),
        (f"{NAME}@v1", "model-v1", OLD),
        (f"{NAME}@{OLD}", "model-aaaaaaa", OLD),
        (f"{NAME}@refs/pr/2", "model-refs_pr_2", NEW),
    ):
        found = find_checkpoint(source)
        assert (found.card.name, found.card.source, found.card.revision) == (name, source, commit)
        assert found.weight_files[0].read_bytes() == (hub.commits[commit] / "model.safetensors").read_bytes()


def test_a_commit_that_changes_no_file_keeps_the_export_and_is_recorded(hub, tmp_path):
    hub.commits[NEW] = hub.commits[OLD]
    for commit in (OLD, NEW):
        hub.refs["main"] = commit
        assert qaeval.Reader.load(NAME)._origin.loader.reader.card.revision == commit
    assert len(list(tmp_path.glob("workspace/exports/[!.]*"))) == 1


def test_a_lora_stays_on_the_commit_that_it_was_trained_on(hub):
    options = {"name": "tuned", "data": "sample", "limit": 1, "epochs": 1, "lora": 2}
    folder = qaeval.train_reader(start_from=f"{NAME}@v1", **options)
    adapter = json.loads((folder / "adapter_config.json").read_text())
    assert (adapter["base_model_name_or_path"], adapter["revision"]) == (NAME, OLD)
    hub.refs |= {"main": NEW, "v1": NEW}
    assert (find_checkpoint(folder).bases[0].name, find_checkpoint(folder).card.revision) == (OLD, OLD)


@pytest.mark.parametrize("weights", [False, True])
def test_a_dry_run_or_a_broken_download_leaves_offline_runs_their_commit(hub, monkeypatch, weights):
    def offline():
        with monkeypatch.context() as patch:
            patch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
            hub.gated = True  # older clients read the switch only once
            commit, hub.gated = find_checkpoint(NAME).card.revision, False
        return commit

    find_checkpoint(NAME)
    hub.refs["main"], hub.withheld = NEW, ("model.safetensors",)
    if weights:
        with pytest.raises(InputError, match="cannot be had"):
            find_checkpoint(NAME)
    else:
        assert find_checkpoint(NAME, weights=False).card.revision == NEW
    assert offline() == OLD
    hub.withheld = ()
    assert (find_checkpoint(NAME).card.revision, offline()) == (NEW, NEW)


def test_each_refusal_gives_its_own_reason(hub, checkpoint, tmp_path):
    for source, reason in (
        (f"{NAME}@v9", "has no revision 'v9'"),
        ("someone/other", "nor a public model on the Hub.*hf auth login"),
        (f"{NAME}@http://127.0.0.1:{hub.server_port}/v1", "A URL is no checkpoint"),
        (f"{checkpoint('bert')}@v1", "only a model on the Hub has revisions"),
    ):
        with pytest.raises(InputError, match=reason):
            find_checkpoint(source)
    assert find_checkpoint(shutil.copytree(checkpoint("bert"), tmp_path / "model@v1")).card.name == "model_v1"
    hub.gated = True
    with pytest.raises(
        InputError, match=f"gated model. Ask for access at https://huggingface.co/{NAME}.*hf auth login"
    ):
        find_checkpoint(NAME)
