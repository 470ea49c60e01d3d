"""What the tests share."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[2]
RLDOCTOR = [sys.executable, "-m", "rldoctor"]
linux_only = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs Linux and gcc")


def rldoctor(*arguments, env=None, **options):
    command = [*RLDOCTOR, *map(str, arguments)]
    options.setdefault("input", "")
    return subprocess.run(
        command,
        capture_output=True,
        text=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        timeout=900,
        **options,
    )


def report(*arguments, status=None, **options):
    done = rldoctor(*arguments, "--format", "json", **options)
    assert done.returncode in ((0, 1) if status is None else (status,)), done.stdout + done.stderr
    return json.loads(done.stdout)


def problems(document):
    return {f["id"]: f for f in document["findings"] if f["severity"] in ("error", "warning")}


def contents(folder):
    """Every file's digest, and every folder that holds one."""
    paths = (
        Path(parent, name) for parent, _, names in os.walk(folder) if "__pycache__" not in parent for name in names
    )
    return {
        path: os.readlink(path) if path.is_symlink() else hashlib.sha1(path.read_bytes()).hexdigest() for path in paths
    }


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def compile_library(path, source="int answer(void) { return 42; }", *flags, soname=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [
        "gcc",
        "-shared",
        "-fPIC",
        "-o",
        path,
        "-x",
        "c",
        "-",
        "-x",
        "none",
        "-Wl,--no-as-needed",
        f"-Wl,-soname,{soname or path.name}",
    ]
    subprocess.run([*command, *flags], input=source, text=True, check=True)
    return path


def processes_with(word):
    return [process for process in psutil.process_iter(["cmdline"]) if word in (process.info["cmdline"] or ())]
