import sys

import pytest
from support.drift import publish, publish_history
from support.projects import commit


@pytest.fixture
def clone(index):
    """Call it for a project of that day. It names this Python, so that no other is fetched."""
    publish_history(index)
    for tool in ("pip", "setuptools"):
        publish(index, tool, "50.0", day="2018-01-01")

    def make(day="2022-06-01", **files):
        declared = '[project]\nname = "paper"\nversion = "1"\nrequires-python = "=={}.{}.*"\n'.format(*sys.version_info)
        needs = files.pop("needs", ["agent"])
        texts = {
            "pyproject.toml": f"{declared}dependencies = {needs}\n",
            "train.py": files.pop("train", "import agent\nagent.train()\n"),
        }
        return commit("a paper", day, texts | files)

    return make
