"""What it costs to set a trial up, beside a 5 GB environment and a project of 50,000 files.

python benchmarks/trial_overhead.py
"""

import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from measure import conclude, seconds
from support import nullcuda
from support.environments import Environment

from rldoctor.diagnose.trial.running import run_trial
from rldoctor.diagnose.trial.sandbox import open_sandbox
from rldoctor.model.failure import Command
from rldoctor.readers.interpreter import describe

FOLDERS, FILES_IN_EACH, ROUNDS = 500, 100, 5

with tempfile.TemporaryDirectory() as folder:
    project = Path(folder, "project")
    for number in range(FOLDERS):
        (project / f"part{number}").mkdir(parents=True)
        for file in range(FILES_IN_EACH):
            (project / f"part{number}/{file}.txt").write_bytes(os.urandom(2000))
    env = Environment(project / ".venv").link(nullcuda.TORCH, "numpy")
    interpreter, command = describe(env.python), Command(("python", "-c", "pass"), folder=str(project))
    first_look = seconds(open_sandbox)
    if not open_sandbox().has_overlays:
        raise SystemExit("this system allows no overlays")

    def trial(with_overlays: bool) -> None:
        open_sandbox().has_overlays = with_overlays
        assert run_trial(command, interpreter, []).works

    work = {
        "import": lambda: subprocess.run([env.python, "-c", "import torch"], check=True),
        "overlays": lambda: trial(with_overlays=True),
        "copy": lambda: trial(with_overlays=False),
    }
    rounds = [{name: seconds(step) for name, step in work.items()} for _ in range(ROUNDS + 1)]
    median = {name: statistics.median(times[name] for times in rounds[1:]) for name in work}

print(f"`import torch` takes {median['import']:.2f} s, and finding the way to isolate takes {first_look:.2f} s once")
print(
    f"a whole trial of nothing takes {median['copy']:.2f} s in a copy, {median['copy'] / median['import']:.2f} of that"
)
ratio = median["overlays"] / median["import"]
conclude((f"with overlays it takes {median['overlays']:.2f} s, {ratio:.2f} of the import", ratio <= 1))
