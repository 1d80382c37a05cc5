"""The product runs against the stand-in, and the stand-in has only what the real TensorRT 11 bindings have."""

import json
import os
import re
import subprocess
import sys

from support import fake_tensorrt, idle_cuda
from support.data import ROOT

LOOK_UP = """
import functools, json, sys, tensorrt_bindings as trt
found = {name: functools.reduce(lambda o, part: getattr(o, part, None), name.split("."), trt) for name in sys.argv[1:]}
print(json.dumps([trt.__version__, {name: None if o is None else o.__doc__ or "" for name, o in found.items()}]))
"""


def test_every_name_and_argument_count_exists_in_the_real_bindings(nvidia_wheels, tmp_path):
    members = {
        f"{kind.__name__}.{name}": member
        for kind in vars(fake_tensorrt).values()
        if isinstance(kind, type) and kind.__module__ == fake_tensorrt.__name__
        for name, member in (getattr(kind, "__members__", None) or vars(kind)).items()
        if not name.startswith("_")
    }
    only_on_faults = ["ILogger.log", "ILogger.Severity.ERROR", "OnnxParser.get_error", "ParserError.desc"]
    source = "".join(path.read_text() for path in (ROOT / "engine/backends").rglob("*.py"))
    names = [*members, *only_on_faults, *re.findall(r"\btrt\.([\w.]*\w)", source)]
    environment = os.environ | {"LD_LIBRARY_PATH": str(idle_cuda.build_tensorrt(tmp_path))}
    command = [sys.executable, "-c", LOOK_UP, "BuilderFlag.FP16", *names]
    version, docs = json.loads(subprocess.run(command, env=environment, check=True, capture_output=True).stdout)
    assert version.startswith("11.")
    assert len(members) > 25
    assert [name for name, doc in docs.items() if doc is None] == ["BuilderFlag.FP16"]  # which version 11 dropped
    for name, member in members.items():
        if callable(member) and not isinstance(member, type):
            count = getattr(member, "arguments", member.__code__.co_argcount - 1)
            signatures = re.findall(rf"{name.partition('.')[2]}\(self: (.*)\) ->", docs[name])
            assert any(s.count(": ") - s.count(" = ") <= count <= s.count(": ") for s in signatures), name
