"""The reader is given what real interpreters print, and the layouts of the tools that reprint it."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rldoctor.readers.failures.blame import assign_blame
from rldoctor.readers.failures.owners import assign_owners
from rldoctor.readers.failures.tracebacks import read_failure

SITE = "/home/me/env/lib/python3.10/site-packages"
PLAIN = f"""Traceback (most recent call last):
  File "/home/me/train.py", line 3, in <module>
    main()
  File "{SITE}/agent/loop.py", line 12, in run
    core.step()
AttributeError: module 'core' has no attribute 'step'
"""
NOTEBOOK = f"""AttributeError                            Traceback (most recent call last)
Cell In[2], line 3
----> 3 main()

File {SITE}/agent/loop.py:12, in run(self)
     11 def run(self):
---> 12     core.step()

AttributeError: module 'core' has no attribute 'step'
"""
LAYOUTS = {
    "plain": PLAIN,
    "notebook": NOTEBOOK,
    "Windows": PLAIN.replace(f"{SITE}/agent/", "C:\\env\\Lib\\site-packages\\agent\\").replace("\n", "\r\n"),
    "colour": PLAIN.replace("AttributeError", "\x1b[1;35mAttributeError\x1b[0m"),
    "a rank's": "".join(f"[rank0]: {line}\n" for line in PLAIN.splitlines()),
    "after noise": f"Failed to import warp: No module named 'warp'\n{PLAIN}",
}


def failure_of(source):
    done = subprocess.run([sys.executable, "-X", "faulthandler", "-c", source], capture_output=True, text=True)
    return read_failure(done.stderr)


def blame_of(text):
    return assign_blame(assign_owners(read_failure(text)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_says_who_called_whom(layout):
    blame = blame_of(LAYOUTS[layout])
    assert (blame.calling_package, blame.caller.line, blame.callee) == ("agent", 12, "core")
    assert (blame.absence.dotted, blame.caller.code) == ("core.step", "core.step()")


def test_a_chain_keeps_its_first_cause():
    failure = failure_of("try:\n import absent\nexcept ImportError as e:\n raise RuntimeError('install it') from e")
    assert [raised.type for raised in failure.chain] == ["ModuleNotFoundError", "RuntimeError"]
    assert assign_blame(failure).absent_module == "absent"


def test_an_import_that_was_expected_to_fail_is_not_blamed():
    assert assign_blame(failure_of("try:\n import absent\nexcept ImportError:\n 1 / 0")).is_plain_bug


def test_an_error_at_shutdown_does_not_hide_the_real_one():
    source = "class Env:\n def __del__(self): raise OSError('closed')\nenv = Env()\nraise KeyError('real')"
    assert failure_of(source).summary == "KeyError: 'real'"


def test_a_parent_s_broken_pipe_does_not_hide_its_worker_s_error():
    parent = 'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\nEOFError\n'
    assert read_failure(PLAIN + parent).exception.type == "AttributeError"


def test_a_native_crash_has_its_frames():
    failure = failure_of("import os\ndef render(): os.abort()\nrender()")
    assert (failure.exception.type, failure.frames[-1].function) == ("Fatal Python error", "render")


@pytest.mark.parametrize(
    ("error", "absent"),
    [
        ("ImportError: cannot import name 'Space' from 'core.spaces' (/x/spaces.py)", "core.spaces.Space"),
        ("AttributeError: `np.float_` was removed in the NumPy 2.0 release.", "numpy.float_"),
        ("TypeError: reset() got an unexpected keyword argument 'seed'", "reset(seed=...)"),
        ("AttributeError: 'Generator' object has no attribute 'randint'", "Generator.randint"),
        ("ValueError: too many values to unpack (expected 4)", "None"),
    ],
)
def test_what_is_missing_is_read_from_the_message(error, absent):
    assert str(blame_of(f"{PLAIN.rpartition('AttributeError')[0]}{error}\n").absence) == absent


@given(st.lists(st.sampled_from([*PLAIN.splitlines(), *NOTEBOOK.splitlines()]) | st.text(max_size=30), max_size=20))
def test_any_jumble_before_a_traceback_leaves_its_error(lines):
    assert read_failure("\n".join([*lines, "", PLAIN])).summary.endswith("has no attribute 'step'")
