"""`fix --run --faster`: trying variables that may speed a working command up, in interleaved trials."""

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import median

from rldoctor.base.system import processes
from rldoctor.base.text.quantities import figure
from rldoctor.base.text.wording import listed
from rldoctor.diagnose.diagnosis import Diagnosis
from rldoctor.diagnose.trial.running import run_trial
from rldoctor.installers.cures import variable_lines, with_commands
from rldoctor.installers.variables import can_be_saved, with_settings
from rldoctor.model.failure import Command, Run
from rldoctor.model.findings import Finding, Remedy, Severity, advice, repair
from rldoctor.model.report import Report
from rldoctor.model.snapshot import FRAMEWORKS, Snapshot
from rldoctor.repair.plan import Plan, plan_of
from rldoctor.repair.search.variables import thread_settings

Settings = tuple[str, ...]
_ROUNDS = 3
_LEAST_GAIN = 1.15  # every trial with a setting must beat every trial without it by this much
_SHARE_OF_THE_BUDGET = 0.7  # the rest is for starting each trial


class SpeedPlanner:
    def __init__(self, command: Command, say: Callable[[str], None], budget: float) -> None:
        self._command = command
        self._say = say
        self._budget = budget
        self._speeds: dict[Settings, list[float]] = {}
        self._finding: Finding | None = None
        self._is_cut_short = False

    def plan(self, diagnosis: Diagnosis) -> Plan:
        snapshot = diagnosis.snapshot
        run = snapshot.run
        if self._finding or not run or not run.works:
            return Plan()
        if not run.steps_per_second:
            cause = "No steps of an environment were counted, so there is no speed to compare."
            self._finding = Finding("unknown", "The speed could not be measured", cause, id="faster-not-found")
            return Plan()
        if run.outcome == "training" and not run.updates and not set(FRAMEWORKS).isdisjoint(run.imported):
            cause = "It had not begun to learn, and what speeds its first steps up might slow its updates down."
            fix = advice("give --run-for enough time for it to start learning")
            self._finding = Finding("unknown", "The speed could not be measured", cause, fix, id="faster-not-found")
            return Plan()
        ideas = list(_ideas(snapshot, run))
        affordable = _SHARE_OF_THE_BUDGET * self._budget / (_ROUNDS * (1 + len(ideas)))
        self._command = replace(self._command, seconds=min(self._command.seconds, affordable))
        with processes.time_limit(self._budget):
            best = self._fastest(snapshot, ideas)
        if not best:
            self._finding = self._nothing_found()
            return Plan()
        self._finding = with_commands(self._gain(best), snapshot)
        if not all(map(can_be_saved, best)):
            return Plan()
        return plan_of(snapshot, self._finding, Remedy(variables=best), {})

    def annotate(self, report: Report) -> Report:
        if self._finding:
            report.findings.insert(0, self._finding)
            report.closing = f"{self._finding.cause}\n{report.closing}"
        report.fields["speeds"] = [
            {"variables": list(settings), "steps_per_second": speeds} for settings, speeds in self._speeds.items()
        ]
        return report

    def _fastest(self, snapshot: Snapshot, ideas: list[Settings]) -> Settings | None:
        """Return the fastest of the ideas that clearly beat the plain command, if any does.

        The machine's load drifts, so each round tries the plain command and all that are still in the race.
        """
        for idea in ideas:
            if "CACHE_DIR" in idea[0]:
                self._speed(snapshot, idea)  # a cache gains nothing until a run has filled it
        for _ in range(_ROUNDS):
            if not ideas:
                return None
            for settings in [(), *ideas]:
                self._speeds.setdefault(settings, []).append(self._speed(snapshot, settings))
                if processes.time_left() <= 0:
                    self._is_cut_short = True
                    return None
            plain = self._speeds[()]
            if not min(plain):
                return None  # a command that works only sometimes proves nothing
            ideas = [idea for idea in ideas if min(self._speeds[idea]) > _LEAST_GAIN * max(plain)]
        return max(ideas, key=lambda idea: median(self._speeds[idea]), default=None)

    def _speed(self, snapshot: Snapshot, settings: Settings) -> float:
        variables = with_settings(os.environ, settings)
        run = run_trial(self._command, snapshot.interpreter, snapshot.distributions, variables)
        has_learned = bool(run.updates) or not (snapshot.run and snapshot.run.updates)
        speed = 0.0
        if run.works and run.steps_per_second and has_learned:
            speed = run.steps_per_second
        self._say(f"{listed(settings) or 'as it is'}: {figure(speed)} steps a second")
        return speed

    def _gain(self, best: Settings) -> Finding:
        with_it = median(self._speeds[best])
        without = median(self._speeds[()])
        cause = f"It takes {figure(with_it)} steps a second with {listed(best)}, against {figure(without)}."
        cause += f" Those are the medians of {_ROUNDS} interleaved trials each."
        if "CACHE_DIR" in best[0]:
            cause += " The cache saves compiling at the start, so a long run gains less."
        fix = repair(f"set {listed(best)} for this environment", Remedy(variables=best))
        if not all(map(can_be_saved, best)):
            fix = advice("your shell sets another value, so that is yours to change", *variable_lines(best))
        return Finding("info", f"The command can be {with_it / without:.1f} times as fast", cause, fix, id="faster")

    def _nothing_found(self) -> Finding:
        tried = listed((" ".join(settings) for settings in self._speeds if settings), 8)
        severity: Severity = "info"
        if self._is_cut_short:
            severity = "unknown"
            cause = "The time ran out before enough trials were made; a longer --budget lets them finish."
        elif tried:
            cause = f"No gain stood clear of the noise with {tried}."
        else:
            cause = "No variable applies to this command."
        fix = advice("`rldoctor watch` shows where its time goes")
        return Finding(severity, "No variable was found to speed the command up", cause, fix, id="faster-not-found")


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _ideas(snapshot: Snapshot, run: Run) -> Iterator[Settings]:
    thread_counts = ["1"]
    if _usable_cores() >= 8:
        thread_counts.append("4")
    variables = {**snapshot.saved_variables, **os.environ}
    for threads in thread_counts:
        settings = thread_settings(threads, variables)
        if settings:
            yield settings
    if "mujoco" in run.imported and snapshot.interpreter.platform == "linux" and variables.get("MUJOCO_GL") != "egl":
        yield ("MUJOCO_GL=egl",)
    if "jax" in run.imported and "JAX_COMPILATION_CACHE_DIR" not in variables:
        cache = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jax")
        yield (f"JAX_COMPILATION_CACHE_DIR={cache}",)
