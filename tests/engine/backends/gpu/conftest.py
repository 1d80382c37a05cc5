"""Checks of the GPU path that need no GPU."""

import gc
import importlib.machinery
import platform
import sys
from functools import cache
from types import SimpleNamespace

import pytest

from qaeval.engine.backends.gpu import plans
from qaeval.engine.utils.gpus import Gpu
from qaeval.export.write import write_graphs
from support import fake_tensorrt
from support.fake_driver import FakeDriver


@pytest.fixture(scope="session")
def nvidia_wheels():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("NVIDIA's wheels for this check exist only for x86-64 Linux")


@pytest.fixture(scope="session")
def graphs(reader, tmp_path_factory):
    """The folder and description of a tiny reader's graphs for a GPU target."""

    @cache
    def write(name, target, precision):
        folder, source = tmp_path_factory.mktemp("graphs"), reader(name)
        return folder, write_graphs(source.path, source.card, target, precision, folder)

    return write


@pytest.fixture
def fake_gpu(nvidia_wheels, monkeypatch):
    """A machine with one GPU and TensorRT, both stand-ins."""
    world = SimpleNamespace(driver=FakeDriver(), builds=[], failing=None, reason="made to fail", tamper=None)
    world.gpus = [Gpu(0, "Stand-in", (9, 0), world.driver.memory, 13000)]
    monkeypatch.setattr(fake_tensorrt, "world", world)
    monkeypatch.setattr(fake_tensorrt, "__spec__", importlib.machinery.ModuleSpec("tensorrt", None))
    monkeypatch.setitem(sys.modules, "tensorrt", fake_tensorrt)
    monkeypatch.setattr("qaeval.engine.backends.gpu.cuda.driver", world.driver)
    monkeypatch.setattr("qaeval.engine.backends.choice.find_gpus", lambda: world.gpus)
    monkeypatch.setattr("qaeval.api.doctor.find_gpus", lambda: world.gpus)
    monkeypatch.setattr("qaeval.engine.backends.gpu.shapes.MAX_TOKENS", 2048)  # a CPU does the warm-up here
    plans.engine_builder.cache_clear()
    yield world
    gc.collect()  # its devices must go while their driver is in place
    plans.engine_builder.cache_clear()
