"""File hashes are remembered, but never across a change."""

import hashlib
import os
import time

from qaeval.engine.utils import storage


def test_a_file_is_read_once_and_again_after_a_change_that_keeps_its_size_and_date(tmp_path, monkeypatch):
    path, reads, read = tmp_path / "weights", [], storage._read_hash
    monkeypatch.setattr(storage, "_read_hash", lambda path: reads.append(path) or read(path))
    monkeypatch.setattr(storage, "_SETTLED_SECONDS", 0.05)
    for count, content in enumerate((b"one", b"two"), 1):
        path.write_bytes(content)
        os.utime(path, (1, 1))
        time.sleep(0.1)
        assert storage.file_hash(path) == storage.file_hash(path) == hashlib.sha256(content).hexdigest()
        assert len(reads) == count


def test_a_new_file_is_read_each_time(tmp_path):
    for number in range(100, 200):
        (tmp_path / "weights").write_bytes(b"%d" % number)
        assert storage.file_hash(tmp_path / "weights") == hashlib.sha256(b"%d" % number).hexdigest()
