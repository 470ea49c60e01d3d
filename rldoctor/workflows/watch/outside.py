"""The profile of a process that has no observer in it, from py-spy's samples. It can count no steps."""

import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

import psutil

from rldoctor.base.system import processes
from rldoctor.base.text.reading import peek
from rldoctor.base.text.wording import last_line
from rldoctor.diagnose.trial.records import Place
from rldoctor.model.findings import Finding, advice
from rldoctor.workflows.watch.profile import SHARES, Profile, as_shares, slowest_lines
from rldoctor.workflows.watch.samples import Sample

_FRAME = re.compile(r"(\S+) \((.+):(\d+)\)")
# The first pattern that a stack fits names its share. Each is about a frame, written as FUNCTION (FILE:LINE).
_SIGNS = {
    "compiling": r"jax/_src/(compiler|interpreters/(mlir|partial_eval))\.py|_dynamo/convert_frame|func_graph\.py",
    "rendering": r"(^|;)render \(",
    "environment": r"(^|;)(step|step_wait|reset) \((?![^;]*-packages/(torch|jax|keras|tensorflow|optax)/)",
    "learning": r"torch/(autograd|optim)/|eager/backprop|(^|;)_?(train_step|update|backward) \(|train \([^;]*baselines",
    "acting": r"-packages/(torch|jax|tensorflow|keras)/",
}


def profile_from_outside(process: psutil.Process, seconds: int) -> Profile | Finding:
    """Profile a process with py-spy. Return a finding instead if py-spy is absent, or may not read the process."""
    program = shutil.which("py-spy", path=os.pathsep.join([os.path.dirname(sys.executable), os.getenv("PATH", "")]))
    if not program:
        cure = "install rldoctor with its extra `profile`, or start the run with `rldoctor watch --`"
        return _no_profile("Looking into a running process takes py-spy, which is not installed.", cure)
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
        output = Path(folder, "samples")
        options = ["--format=raw", "--full-filenames", "--nonblocking", "--idle", "--threads", f"--output={output}"]
        command = [program, "record", f"--pid={process.pid}", f"--duration={seconds}", *options]
        done = processes.run(command, timeout=seconds + 30)
        rows = peek(output, 50 << 20).splitlines()
    main_thread = [row for row in rows if "MainThread" in row.partition(";")[0]] or rows
    if not main_thread:
        cause = f"py-spy {done.ending}: {last_line(done.stderr or done.stdout)}"
        return _no_profile(
            cause, "most systems let only root read another process; or start it with `rldoctor watch --`"
        )
    spent = dict.fromkeys(SHARES, 0.0)
    samples = []
    home = _folder_of(process)
    for row in main_thread:
        text, _, count = row.replace("\\", "/").rpartition(" ")
        samples.append(Sample("plain", _stack(text, home), float(count)))
        spent[_share_of(text)] += float(count)
    return Profile(seconds, as_shares(spent), slowest_lines(samples))


def _stack(text: str, home: str) -> list[Place]:
    """Read one of py-spy's stacks, without the frames that have no file, such as <string>."""
    stack = []
    for part in text.split(";"):
        frame = _FRAME.fullmatch(part)
        if not frame:
            continue
        function, file, line = frame.groups()
        if not file.startswith("<"):
            stack.append(Place(os.path.join(home, file), int(line), function))
    return stack


def _share_of(text: str) -> str:
    for name, sign in _SIGNS.items():
        if re.search(sign, text):
            return name
    return "other"


def _folder_of(process: psutil.Process) -> str:
    try:
        return process.cwd()
    except psutil.Error:
        return ""


def _no_profile(cause: str, cure: str) -> Finding:
    return Finding("unknown", "Where the time goes was not seen", cause, advice(cure), id="watch-no-profile")
