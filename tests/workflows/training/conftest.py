import shutil

import pytest
from support import ROOT


@pytest.fixture(autouse=True)
def simulators(tmp_path):
    shutil.copy(ROOT / "tests/support/simulators.py", tmp_path)
