"""DQN on Pong: rldoctor's trainer beside a plain loop and its peers, on equal terms, on the CPU or a GPU.

    python dqn_speed.py --python TARGET --seconds 10 --json speed.json

Run it with a Python that has rldoctor, and keep the folder `peers` beside it. It installs nothing into the target.
Stable-Baselines3 and Dopamine are looked for in the environments PEERS/sb3 and PEERS/dopamine, and then in the target.
It exits with 1 if one of rldoctor's own runs fails.
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.system import processes
from rldoctor.readers.interpreter import find_python
from rldoctor.trainer.events import DeviceOpened, Speed
from rldoctor.trainer.job import BACKENDS, PRECISIONS, Job
from rldoctor.trainer.settings import PONG
from rldoctor.workflows.training.launch import run_job
from rldoctor.workflows.training.target_python import TargetPython

SCRIPTS = Path(__file__).resolve().parent / "peers"
# An update is two passes forward and one back for 32 transitions, and comes with four passes for acting.
OPERATIONS_PER_STEP = 2.258e9 / 4
PATIENCE = 180


class CannotRun(Exception):
    """A trainer does not run here. The message says why."""


@dataclass
class Entrant:
    name: str
    envs: int
    measure: Callable[[int], float]  # from the number of environments to agent steps a second
    rates: list[float] = field(default_factory=list)
    skipped: str | None = None

    def run_once(self) -> None:
        try:
            self.rates.append(self.measure(self.envs))
        except CannotRun as reason:
            self.skipped = str(reason)


class Contest:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.target = options, TargetPython(find_python(options.python), say)
        self.backends = [name for name in options.backend or BACKENDS if self.target.packages.find(name)]
        if not self.backends:
            raise UsageError(f"{self.target.python} has none of {', '.join(options.backend or BACKENDS)}")
        self.helper_folders = self.target.helpers(PONG)
        self.device = options.device if options.device != "auto" else self._best_device()
        self.envs = options.envs or (32 if self.device == "cuda" else 8)

    def entrants(self) -> list[Entrant]:
        """Dopamine steps one environment only, so our JAX backend is timed with one as well."""
        everyone = [Entrant(f"rldoctor {name}", self.envs, partial(self.ours, name)) for name in self.backends]
        for name in self.options.without_overlap or []:
            everyone.append(
                Entrant(f"rldoctor {name}, no overlap", self.envs, partial(self.ours_without_overlap, name))
            )
        everyone.append(Entrant("plain loop", self.envs, partial(self.plain, "time_plain.py")))
        everyone.append(Entrant("Stable-Baselines3", self.envs, partial(self.peer, "sb3", "stable-baselines3")))
        if "jax" in self.backends and self.envs != 1 and self._peer_python("dopamine", "dopamine-rl"):
            everyone.append(Entrant("rldoctor jax", 1, partial(self.ours, "jax")))
        return [*everyone, Entrant("Dopamine", 1, partial(self.peer, "dopamine", "dopamine-rl"))]

    def ours(self, backend: str, envs: int) -> float:
        job = self._job(backend, self.device, envs, self.options.seconds)
        transcript = run_job(self.target.python, job, lambda event: None, patience=PATIENCE)
        if transcript.failure:
            raise CannotRun(transcript.failure.message)
        if transcript.last(DeviceOpened).precision != self.options.precision:
            raise UsageError(f"this device has no {self.options.precision}")
        return transcript.last(Speed).steps_per_second

    def ours_without_overlap(self, backend: str, envs: int) -> float:
        os.environ["RLDOCTOR_OVERLAP"] = "0"
        try:
            return self.ours(backend, envs)
        finally:
            del os.environ["RLDOCTOR_OVERLAP"]

    def plain(self, script: str, envs: int) -> float:
        framework = next((name for name in ("torch", "jax") if self.target.packages.find(name)), None)
        if not framework:
            raise CannotRun("it needs torch or JAX")
        return self._script(self.target.python, script, envs, framework)

    def peer(self, short_name: str, distribution: str, envs: int) -> float:
        python = self._peer_python(short_name, distribution)
        if not python:
            raise CannotRun(f"{distribution} is not installed")
        if self.options.precision == "bf16":
            raise CannotRun("it has no bf16")
        return self._script(python, f"time_{short_name}.py", envs)

    def _peer_python(self, short_name: str, distribution: str) -> str | None:
        if self.options.peers and (self.options.peers / short_name).is_dir():
            return find_python(str(self.options.peers / short_name))
        return self.target.python if self.target.packages.find(distribution) else None

    def _job(self, backend: str, device: str, envs: int, seconds: float) -> Job:
        return Job(
            "bench",
            backend,
            device=device,
            precision=self.options.precision,
            envs=envs,
            helper_folders=self.helper_folders,
            prove=False,
            seconds=seconds,
        )

    def _best_device(self) -> str:
        job = self._job(self.backends[0], "auto", 1, 0.01)
        opened = run_job(self.target.python, job, lambda event: None, patience=PATIENCE).last(DeviceOpened)
        return opened.device if opened else "cpu"

    def _script(self, python: str, script: str, envs: int, framework: str = "") -> float:
        terms = {
            "framework": framework,
            "device": self.device,
            "precision": self.options.precision,
            "envs": envs,
            "seconds": self.options.seconds,
            "helper_folders": self.helper_folders if python == self.target.python else [],
        }
        variables = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
        if self.device == "cpu":
            variables["JAX_PLATFORMS"] = "cpu"
        command = [python, str(SCRIPTS / script), json.dumps(terms)]
        done = processes.run(command, timeout=PATIENCE + self.options.seconds, env=variables)
        if not done.ok:
            raise CannotRun((done.stderr.strip() or f"it {done.ending}").splitlines()[-1])
        return float(done.stdout.split()[-1])


def summary(entrant: Entrant, everyone: list[Entrant], ceiling: float | None) -> dict[str, object]:
    """An entrant's figures. It is compared only with those that had as many environments."""
    row = {"name": entrant.name, "envs": entrant.envs, "rates": entrant.rates, "skipped": entrant.skipped}
    if not entrant.rates:
        return row
    median = statistics.median(entrant.rates)
    others = [other for other in everyone if other.rates and other.envs == entrant.envs and not is_ours(other)]
    return {
        **row,
        "steps_per_second": median,
        "share_of_ceiling": median / ceiling if ceiling else None,
        "times": {other.name: median / statistics.median(other.rates) for other in others if is_ours(entrant)},
    }


def is_ours(entrant: Entrant) -> bool:
    return entrant.name.startswith("rldoctor")


def line(row: dict) -> str:
    label = f"{row['name']:31} x{row['envs']:<3}"
    if not row["rates"]:
        return f"{label} skipped: {row['skipped']}"
    parts = [f"{label} {row['steps_per_second']:8,.1f} ({min(row['rates']):,.1f} to {max(row['rates']):,.1f})"]
    if row["share_of_ceiling"]:
        parts.append(f"{row['share_of_ceiling']:.0%} of the ceiling")
    parts += [f"{ratio:.2f} times {name}" for name, ratio in row["times"].items()]
    return ", ".join(parts)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", default=sys.executable, help="the target: an interpreter or an environment")
    parser.add_argument("--seconds", type=float, default=10, help="how long each trainer is timed in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--device", choices=("auto", "cuda", "cpu"), default="auto")
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32")
    parser.add_argument("--envs", type=int, help="default: 8 on the CPU and 32 on a GPU")
    parser.add_argument("--backend", action="append", choices=BACKENDS, help="default: all that the target has")
    parser.add_argument("--without-overlap", action="append", choices=BACKENDS, help="also time this backend so")
    parser.add_argument("--peers", type=Path, help="a folder that holds the environments sb3 and dopamine")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    return parser.parse_args()


def main() -> int:
    options = read_options()
    contest = Contest(options)
    everyone = contest.entrants()
    products = Entrant("matrix products", 0, partial(contest.plain, "time_products.py"))
    for number in range(options.rounds):  # in turn, so that a drift in the machine's speed touches all alike
        for entrant in [products, *everyone]:
            if not entrant.skipped:
                say(f"round {number + 1}: {entrant.name}")
                entrant.run_once()
    ceiling = max(products.rates) / OPERATIONS_PER_STEP if products.rates else None
    rows = [summary(entrant, everyone, ceiling) for entrant in everyone]
    print(f"Agent steps a second on {contest.device} in {options.precision}: median (lowest to highest)")
    print(*map(line, rows), sep="\n")
    if ceiling:
        print(f"The ceiling is {ceiling:,.0f}: every operation at {max(products.rates) / 1e9:,.0f} GFLOP/s")
    if options.json:
        terms = {"device": contest.device, "precision": options.precision, "seconds": options.seconds}
        options.json.write_text(json.dumps({"format": 1, **terms, "ceiling": ceiling, "trainers": rows}, indent=1))
    return int(any(entrant.skipped for entrant in everyone if is_ours(entrant)))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except UsageError as error:
        say(f"error: {error}")
        sys.exit(2)
    finally:
        processes.kill_all()
