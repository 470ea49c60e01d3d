"""`watch`: the user's own training, run for real with the observer in it and NVML beside it."""

import contextlib
import math
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import psutil

from rldoctor.base import probes
from rldoctor.base.errors import UsageError
from rldoctor.base.text.secrets import remember_secrets_in
from rldoctor.diagnose.trial.records import Records
from rldoctor.hardware.driver import read_driver
from rldoctor.hardware.sampling import Monitor
from rldoctor.model.findings import Finding
from rldoctor.model.report import Report
from rldoctor.readers.failures.log_findings import read_log
from rldoctor.workflows.watch import description
from rldoctor.workflows.watch.advice import card_advice
from rldoctor.workflows.watch.attribution import Usage, best_usage
from rldoctor.workflows.watch.causes import find_causes, memory_runs_out
from rldoctor.workflows.watch.figures import describe
from rldoctor.workflows.watch.outside import profile_from_outside
from rldoctor.workflows.watch.passthrough import run_transparently
from rldoctor.workflows.watch.profile import Profile, read_profile
from rldoctor.workflows.watch.resources import Resources
from rldoctor.workflows.watch.states import classify, state_finding

_INTERVAL = 0.5
_SECONDS_FOR_AN_OBSERVED_RUN = 3.0
_SECONDS_OF_SAMPLES = 20
_STOPPED_ON_PURPOSE = ("SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE")


def watch_command(
    command: list[str],
    say: Callable[[str], None],
    *,
    keep_stdout_clear: bool = False,
    observe: bool = True,
    goal_steps: int | None = None,
) -> tuple[Report, int]:
    """Return the report, and the command's status as a shell would give it."""
    remember_secrets_in(command)
    with (
        Monitor(_INTERVAL) as monitor,
        tempfile.TemporaryDirectory(prefix="rldoctor-", ignore_cleanup_errors=True) as folder,
    ):
        Path(folder, "settings").write_text("{}", encoding="ascii")
        records = Records(Path(folder))
        resources = Resources(records, _warning_of_memory(say, goal_steps))

        def follow(pid: int) -> None:
            monitor.follow(pid)
            resources.follow(pid)

        monitor.take_baseline(0)
        started = time.time()
        variables = probes.with_observer(os.environ, Path(folder)) if observe else None
        try:
            ending = run_transparently(command, variables, follow, keep_stdout_clear=keep_stdout_clear)
        finally:
            resources.stop()
        records.refresh()
    report = _report(monitor, started, " ".join(command), read_profile(records), resources, goal_steps)
    report.fields["status"] = ending.status
    if ending.status:
        report.findings[:0] = _read_failure(ending.stderr)
    return report, ending.status


def _warning_of_memory(say: Callable[[str], None], goal_steps: int | None) -> Callable[[Resources], None]:
    """Return a callback that warns once, as soon as memory is seen to run out. That can't wait for the report."""
    said: list[Finding] = []

    def warn(resources: Resources) -> None:
        if said:
            return
        finding = memory_runs_out(resources.points, goal_steps)
        if finding:
            said.append(finding)
            say(f"{finding.title}. {finding.cause}")

    return warn


def _read_failure(stderr: str) -> list[Finding]:
    return [finding for finding in read_log([stderr]) if finding.severity != "info"][:3]


def is_failure(status: int) -> bool:
    """Say whether a command's status is that of a failure.

    A command that its user, a scheduler or a closed pipe stopped has nothing to repair.
    """
    stops = {128 + getattr(signal, name) for name in _STOPPED_ON_PURPOSE if hasattr(signal, name)}
    return status != 0 and status not in stops


def watch_process(pid: int, seconds: float | None, goal_steps: int | None = None) -> Report:
    """Watch until the process ends, the time is up, or Ctrl-C. The process is left running.

    One that `watch` started has the observer in it, and its report so far is given after a moment.
    """
    try:
        process = psutil.Process(pid)
        name = " ".join(process.cmdline())
    except psutil.Error as error:
        raise UsageError(f"there is no process {pid} that this user may watch") from error
    records = _records_of(process)
    limit = seconds or (_SECONDS_FOR_AN_OBSERVED_RUN if records else math.inf)
    resources = Resources(records)
    seen = None
    resources.load_before = 0.0  # the machine's load now includes this run's own, so it says nothing of other jobs
    with Monitor(_INTERVAL) as monitor, contextlib.suppress(KeyboardInterrupt, psutil.Error):
        started = time.time()
        monitor.follow(pid)
        resources.follow(pid)
        if not records and "python" in name.lower() and limit >= 1:
            seen = profile_from_outside(process, int(min(limit, _SECONDS_OF_SAMPLES)))
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE and time.time() - started < limit:
            time.sleep(0.2)
    resources.stop()
    if records:
        seen = read_profile(records)
    profile = seen if isinstance(seen, Profile) else None
    report = _report(monitor, started, name, profile, resources, goal_steps)
    if isinstance(seen, Finding):
        report.findings.append(seen)
    return report


def _records_of(process: psutil.Process) -> Records | None:
    """Find the observer's records. The process may be the run itself, or the `watch` that started it."""
    candidates = [process]
    with contextlib.suppress(psutil.Error):
        candidates += process.children()
    for candidate in candidates:
        with contextlib.suppress(psutil.Error):  # a child may have ended
            folder = candidate.environ().get("RLDOCTOR_OBSERVER")
            if folder:
                return Records(Path(folder))
    return None


def _usage(monitor: Monitor, started: float) -> Usage:
    if monitor.readings or not monitor.error:
        return best_usage(monitor.readings, started, started, monitor.pids)
    # CUDA may work where NVML does not, and another make's card is beyond both.
    gpu_may_work = bool(read_driver().visible) or os.path.exists("/dev/kfd") or sys.platform == "darwin"
    return Usage("unknown" if gpu_may_work else "absent", f"NVML is not working ({monitor.error})")


def _report(
    monitor: Monitor,
    started: float,
    command: str,
    profile: Profile | None,
    resources: Resources,
    goal_steps: int | None,
) -> Report:
    usage = _usage(monitor, started)
    state = classify(usage, fmean(monitor.busiest_core[1:] or [0.0]))
    curve = []
    if usage.figures:
        for reading in monitor.readings:
            if reading.uuid == usage.figures["uuid"] and reading.utilisation is not None:
                curve.append((reading.time - started, float(reading.utilisation)))
    report = Report(
        [state_finding(state, usage, command), *card_advice(usage.figures)],
        fields={
            "state": state,
            "utilisation": usage.utilisation,
            "seconds": time.time() - started,
            "nvml": usage.figures,
            "profile": profile and profile.as_json(),
        },
        tables=[describe(usage.figures)] if usage.figures else [],
        curves={"GPU utilisation (%), by second": curve},
    )
    if profile:
        card = monitor.readings[0].name if monitor.readings else None
        _add_profile(report, profile, resources, card, goal_steps)
    return report


def _add_profile(
    report: Report, profile: Profile, resources: Resources, card: str | None, goal_steps: int | None
) -> None:
    causes = list(find_causes(profile, resources, card))
    out_of_memory = memory_runs_out(resources.points, goal_steps)
    if out_of_memory:
        causes.append(out_of_memory)
    # The profile says why the GPU is idle, and whether that costs anything, so its state is no alarm by itself.
    state = replace(report.findings[0], fix=None)
    if state.severity == "warning":
        state = replace(state, severity="info")
    report.findings[:1] = [*causes, state]
    report.tables[:0] = description.tables(profile)
    report.curves |= description.curves(resources.points)
    report.fields["seconds_to_goal"] = description.seconds_to_goal(profile, goal_steps)
    report.closing = description.summary(profile, goal_steps)
