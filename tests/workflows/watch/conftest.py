import time
from functools import cache

import pytest
from support import driver, eventually
from support.driver.load import put

from rldoctor.hardware.sampling import Monitor
from rldoctor.workflows.watch.attribution import attribute


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return cache(lambda **settings: driver.build(tmp_path_factory.mktemp("driver"), **settings))


@pytest.fixture
def card(built, tmp_path, monkeypatch):
    """Call it to give this machine a simulated card. It returns the file that holds the card's load."""

    def install(**settings):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(built(**settings)))
        monkeypatch.setenv("SIM_LOAD", str(tmp_path / "load"))
        return tmp_path / "load"

    return install


@pytest.fixture
def record(card):
    """Call it with lists of moments, to get the readings that the real sampler and pynvml make of each."""

    def readings(*phases, **settings):
        load, recorded = card(**settings), []
        with Monitor(0.001) as monitor:
            for moments in phases:
                put(load, *moments)
                recorded.append(_next_readings(monitor, 2 * len(moments)))
        return recorded

    return readings


@pytest.fixture
def usage(record):
    return lambda before, during, pids, **settings: attribute(*record(before, during, **settings), pids)


def _next_readings(monitor, count):
    since = time.time()
    eventually(lambda: sum(reading.time > since for reading in monitor.readings) >= count)
    return [reading for reading in monitor.readings if reading.time > since][:count]
