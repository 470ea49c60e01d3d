"""Our model of glibc's search order, against the real loader."""

import itertools
import os
import subprocess
import sys

import pytest
from support import compile_library, linux_only

from rldoctor.hardware.binary.linux import LinuxOrder
from rldoctor.hardware.binary.loader import Process

pytestmark = linux_only
TAGS = {"RPATH": "-Wl,--disable-new-dtags", "RUNPATH": "-Wl,--enable-new-dtags"}


def really_loaded(root, variables):
    code = f"import ctypes; ctypes.CDLL({str(root)!r}); print(open('/proc/self/maps').read())"
    done = subprocess.run(
        [sys.executable, "-S", "-c", code], env=variables, capture_output=True, text=True, check=False
    )
    return next((line.split()[-1] for line in done.stdout.splitlines() if "libleaf" in line), None)


@pytest.mark.parametrize(
    ("root_tag", "middle_tag", "on_path"), list(itertools.product(TAGS, [*TAGS, None], [True, False]))
)
def test_it_finds_the_copy_that_glibc_finds(tmp_path, root_tag, middle_tag, on_path):
    leaves = [compile_library(tmp_path / folder / "libleaf.so.1") for folder in ("roots", "middles", "variable")]
    own = [TAGS[middle_tag], "-Wl,-rpath,$ORIGIN/../middles"] if middle_tag else []
    middle = compile_library(tmp_path / "roots" / "libmiddle.so", "", leaves[0], *own)
    root = compile_library(tmp_path / "root.so", "", middle, TAGS[root_tag], "-Wl,-rpath,${ORIGIN}/roots")
    variables = {"LD_LIBRARY_PATH": str(tmp_path / "variable")} if on_path else {}

    process = Process(LinuxOrder(sys.executable, variables))
    process.load(str(root))
    found = process.links[str(middle)]["libleaf.so.1"]
    assert (found and os.path.realpath(found.path)) == really_loaded(root, variables)


def test_a_library_for_another_processor_is_passed_over(tmp_path):
    foreign, native = (compile_library(tmp_path / folder / "libleaf.so.1") for folder in ("first", "second"))
    foreign.write_bytes(foreign.read_bytes()[:18] + (21).to_bytes(2, "little") + foreign.read_bytes()[20:])
    root = compile_library(tmp_path / "root.so", "", native)
    variables = {"LD_LIBRARY_PATH": f"{foreign.parent}:{native.parent}"}
    process = Process(LinuxOrder(sys.executable, variables))
    process.load(str(root))
    assert process.links[str(root)]["libleaf.so.1"].path == really_loaded(root, variables) == str(native)
