"""What withdrawn releases in a frozen list cost `setup`'s resolve: python benchmarks/dead_pins.py"""

import os
import sys
import tempfile
from pathlib import Path

from measure import RLDOCTOR, conclude, medians
from support.environments import Index

PINS, DEAD = 150, 25
with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    index = Index(folder / "index")
    os.environ.update(UV_INDEX_URL=index.url, PIP_INDEX_URL=index.url, UV_CACHE_DIR=str(folder / "cache"))
    for name in ("pip", "setuptools", *(f"tool{number}" for number in range(PINS))):
        index.add(name, "1.0", day="2020-01-01")
    alive = [f"tool{number}==1.0" for number in range(DEAD, PINS)]
    dead = [f"tool{number}==0.9" for number in range(DEAD)]
    commands = []
    for name, pins in (("sound", alive), ("frozen", dead + alive)):
        (folder / name).mkdir()
        (folder / name / "requirements.txt").write_text("\n".join(pins))
        python = f"--python-version={sys.version_info.major}.{sys.version_info.minor}"
        commands.append([*RLDOCTOR, "setup", folder / name, "--plan", "--gpu=none", python])
    sound, frozen = medians(*commands, rounds=3)
    index.close()
conclude(
    (f"{PINS} pins with {DEAD} dead take {frozen / sound:.1f} times as long ({frozen:.1f} s)", frozen <= 5 * sound)
)
