"""`fix --run --faster`. Each program sleeps to set its own pace, so that the machine's speed does not matter."""

import pytest
from support import contents
from support.drift import with_run, write_script

from rldoctor import api

GYMNASIUM = "class Env:\n    def step(self, action):\n        pass\n"
LOOP = """
import os, time, gymnasium

class World(gymnasium.Env):
    def step(self, action):
        time.sleep({pace})

world = World()
for _ in range(25):
    world.step(0)
"""


@pytest.fixture
def simulated(env, index, monkeypatch):
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    index.add("gymnasium", "1.0", {"gymnasium/__init__.py": "from .core import Env", "gymnasium/core.py": GYMNASIUM})
    return env.install("gymnasium")


def test_a_clear_gain_is_saved_and_undone(simulated):
    write_script(LOOP.format(pace="0.02 if os.environ.get('OMP_NUM_THREADS') == '1' else 0.08"))
    before = contents(simulated.folder)
    document = with_run("fix", simulated, "--static", "--faster", "--apply", "--yes", status=0)
    assert "steps a second with OMP_NUM_THREADS=1, against" in document["findings"][0]["cause"]
    assert simulated.runs("import os; assert os.environ['OMP_NUM_THREADS'] == '1'")
    assert (api.undo(simulated.folder).ok, contents(simulated.folder)) == (True, before)


def test_nothing_is_offered_where_nothing_helps(simulated):
    write_script(LOOP.format(pace="0.04"))
    document = with_run("fix", simulated, "--static", "--faster", status=0)
    assert (document["plan"], document["findings"][0]["id"]) == ([], "faster-not-found")
