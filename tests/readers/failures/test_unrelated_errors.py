"""No signature may claim an error that has nothing to do with the set-up. These are really raised."""

import traceback

import pytest

from rldoctor.readers.failures.log_findings import read_log
from rldoctor.readers.failures.matching import find_matches
from rldoctor.readers.failures.recognition import recognise
from rldoctor.readers.failures.tracebacks import read_failure

MISTAKES = """
[][0]
{}["cuda"]
int("gpu")
"1" + 1
None.step()
len(3)
open("/no/such/cudnn.cfg")
open("/")
b"\\xff".decode()
(lambda seed: 0)()
float("inf").__int__()
assert 1 == 2, "observation out of range"
raise NotImplementedError("render")
raise TimeoutError("the match timed out")
raise RuntimeError("the driver of the car crashed")
raise ValueError("version must be 1 or 2")
import json; json.loads("{")
import re; re.compile("(")
import math; math.sqrt(-1)
import queue; queue.Queue().get_nowait()
import random; random.sample([1], 32)
import pickle; pickle.dumps(lambda: 0)
import struct; struct.unpack("i", b"")
import datetime; datetime.date(2020, 13, 1)
import zipfile, io; zipfile.ZipFile(io.BytesIO())
import subprocess; subprocess.run(["false"], check=True)
import yaml; yaml.safe_load("a: [")
import numpy as np; np.ones(3) + np.ones(4)
import numpy as np; np.ones(6).reshape(4, 2)
import numpy as np; np.ones(3)[5]
import numpy as np; bool(np.ones(3))
import numpy as np; np.linalg.inv(np.zeros((2, 2)))
import numpy as np; np.random.choice(2, p=[0.1, 0.1])
import numpy as np; np.concatenate([np.ones(2), np.ones((2, 2))])
import gymnasium; gymnasium.spaces.Discrete(-1)
import torch; torch.ones(2, 3) @ torch.ones(2, 3)
import torch; torch.ones(2).backward()
import torch; torch.ones(2).item()
import torch; torch.ones(2, requires_grad=True).numpy()
import torch; torch.nn.Linear(2, 2)(torch.ones(2).double())
import torch; torch.ones(2, 2).gather(1, torch.tensor([[5]]))
""".strip().splitlines()


@pytest.mark.parametrize("mistake", MISTAKES)
def test_an_ordinary_mistake_matches_no_fault_of_the_set_up(mistake):
    with pytest.raises(Exception) as caught:
        exec(mistake, {})
    log = "".join(traceback.format_exception(caught.value))
    assert read_failure(log).exception.type.endswith(type(caught.value).__name__)
    assert [match.signature.id for match in find_matches([log]) if match.signature.severity != "info"] == []


@pytest.mark.parametrize(("package", "is_blamed"), [("dm_control", False), ("glfw", True)])
def test_a_warning_explains_a_missing_name_only_if_its_package_is_in_the_traceback(package, is_blamed):
    site = "/srv/projects/a-rather-long-name-of-a-project/with/its/own/environment/lib/python3.11/site-packages"
    log = (
        f"{site}/glfw/__init__.py:914: GLFWError: (65550) b'X11: The DISPLAY environment variable is missing'\n"
        f'Traceback (most recent call last):\n  File "{site}/{package}/index.py", line 6, in build\n'
        "AttributeError: 'MjModel' object has no attribute 'bvh_geomid'\n"
    )
    assert ("no-display" in [match.signature.id for match in recognise(read_failure(log))]) == is_blamed
    assert (read_log([log])[0].id == "no-display") == is_blamed
