import pytest
from support.drift import publish_history, write_script


@pytest.fixture
def drifted(env, index, tmp_path, monkeypatch):
    """train.py fails, because agent 1.0 calls core.step, which core 2.0 removed."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))  # where scratch environments go
    publish_history(index)
    write_script()
    return env.install("agent", deps=True)
