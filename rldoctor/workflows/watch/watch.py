"""`watch`: the user's own training under NVML."""

import contextlib
import os
import signal
import sys
import time
from statistics import fmean

import psutil

from rldoctor.base.errors import UsageError
from rldoctor.hardware.driver import read_driver
from rldoctor.hardware.sampling import Monitor
from rldoctor.model.findings import Finding
from rldoctor.model.report import Report
from rldoctor.readers.failures.log_findings import read_log
from rldoctor.workflows.watch.advice import card_advice
from rldoctor.workflows.watch.attribution import Usage, best_usage
from rldoctor.workflows.watch.figures import describe
from rldoctor.workflows.watch.passthrough import run_transparently
from rldoctor.workflows.watch.states import classify, state_finding

_INTERVAL = 0.5
_STOPPED_ON_PURPOSE = ("SIGINT", "SIGTERM", "SIGHUP", "SIGPIPE")


def watch_command(command: list[str], *, keep_stdout_clear: bool) -> tuple[Report, int]:
    """Return the report, and the command's status as a shell would give it."""
    with Monitor(_INTERVAL) as monitor:
        monitor.take_baseline(0)
        started = time.time()
        ending = run_transparently(command, monitor.follow, keep_stdout_clear=keep_stdout_clear)
    report = _report(monitor, started, " ".join(command))
    report.fields["status"] = ending.status
    if ending.status:
        report.findings[:0] = _read_failure(ending.stderr)
    return report, ending.status


def _read_failure(stderr: str) -> list[Finding]:
    return [finding for finding in read_log([stderr]) if finding.severity != "info"][:3]


def is_failure(status: int) -> bool:
    """A command that its user, a scheduler or a closed pipe stopped has nothing to repair."""
    stops = {128 + getattr(signal, name) for name in _STOPPED_ON_PURPOSE if hasattr(signal, name)}
    return status != 0 and status not in stops


def watch_process(pid: int, seconds: float | None) -> Report:
    """Watch until the process ends, the time is up, or Ctrl-C. The process is left running."""
    try:
        process = psutil.Process(pid)
        name = " ".join(process.cmdline())
    except psutil.Error as error:
        raise UsageError(f"there is no process {pid} that this user may watch") from error
    with Monitor(_INTERVAL) as monitor, contextlib.suppress(KeyboardInterrupt, psutil.Error):
        started = time.time()
        monitor.follow(pid)
        while (
            process.is_running()
            and process.status() != psutil.STATUS_ZOMBIE
            and time.time() - started < (seconds or float("inf"))
        ):
            time.sleep(0.2)
    return _report(monitor, started, name)


def _usage(monitor: Monitor, started: float) -> Usage:
    if monitor.readings or not monitor.error:
        return best_usage(monitor.readings, started, started, monitor.pids)
    # CUDA may work where NVML does not, and another make's card is beyond both.
    gpu_may_work = bool(read_driver().visible) or os.path.exists("/dev/kfd") or sys.platform == "darwin"
    return Usage("unknown" if gpu_may_work else "absent", f"NVML is not working ({monitor.error})")


def _report(monitor: Monitor, started: float, command: str) -> Report:
    usage = _usage(monitor, started)
    state = classify(usage, fmean(monitor.busiest_core[1:] or [0.0]))
    card = [reading for reading in monitor.readings if usage.figures and reading.uuid == usage.figures["uuid"]]
    curve = [
        (reading.time - started, float(reading.utilisation)) for reading in card if reading.utilisation is not None
    ]
    return Report(
        [state_finding(state, usage, command), *card_advice(usage.figures)],
        fields={
            "state": state,
            "utilisation": usage.utilisation,
            "seconds": time.time() - started,
            "nvml": usage.figures,
        },
        tables=[describe(usage.figures)] if usage.figures else [],
        curves={"GPU utilisation (%), by second": curve},
    )
