import sys

import pytest

from rldoctor.diagnose.trial.copies import has_landlock
from rldoctor.diagnose.trial.sandbox import open_sandbox


@pytest.fixture(params=["overlays", "copy"])
def way(request, monkeypatch):
    """Run the test with each way of isolating a trial."""
    if request.param == "overlays" and not (sys.platform == "linux" and open_sandbox().has_overlays):
        pytest.skip("this system allows no overlays")
    if request.param == "copy" and not has_landlock():
        pytest.skip("this system has no Landlock")
    monkeypatch.setenv("RLDOCTOR_ISOLATION", request.param)
    return request.param
