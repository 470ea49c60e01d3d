import os
import sys

import pytest
from hypothesis import settings
from support import driver, nullcuda
from support.environments import Environment, Index

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")
# Test processes run side by side, and threads that spin would starve each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own working folder and journals, and is offered no index of PyTorch's or JAX's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UV_CACHE_DIR", os.environ.get("UV_CACHE_DIR") or os.path.expanduser("~/.cache/uv"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("RLDOCTOR_TORCH_INDEX", tmp_path.as_uri())
    monkeypatch.setenv("RLDOCTOR_JAX_ARCHIVE", tmp_path.as_uri())
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    for name in ("PYTHONPATH", "CUDA_VISIBLE_DEVICES", "DISPLAY", "WAYLAND_DISPLAY", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path / "an env é")


@pytest.fixture
def index(tmp_path, monkeypatch):
    """The only index that there is, set the way a pip user would set it."""
    served = Index(tmp_path / "index")
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", served.url)
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    yield served
    served.close()


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    """Call it to give this machine a simulated card."""

    def install(**settings):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(driver.build(tmp_path / "driver", **settings)))
        monkeypatch.setenv("SIM_LOAD", str(tmp_path / "load"))
        return tmp_path / "load"

    return install


@pytest.fixture(scope="session")
def cuda_torch(tmp_path_factory):
    """An environment with a real CUDA build of torch. Its files are links into uv's cache, so none may be edited."""
    return Environment(tmp_path_factory.mktemp("cuda") / "env").link(nullcuda.TORCH, *nullcuda.ATARI)


@pytest.fixture(scope="session")
def null_device(cuda_torch, tmp_path_factory):
    """The variables under which `cuda_torch` finds the null device."""
    return nullcuda.build(cuda_torch.python, tmp_path_factory.mktemp("null-device"))
