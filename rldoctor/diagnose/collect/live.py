"""Importing and using what is installed, in children with a time limit."""

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from rldoctor.base import probes
from rldoctor.base.system import processes
from rldoctor.diagnose.collect.failure_evidence import failure_in
from rldoctor.diagnose.collect.missing_names import NameAudit
from rldoctor.diagnose.collect.probe_targets import ProbeTarget, choose_targets, in_groups
from rldoctor.diagnose.collect.rendering import draw_frames
from rldoctor.matrices.lookup import family
from rldoctor.matrices.tables import Library, table
from rldoctor.model.failure import Ending
from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Probe, Snapshot

LIVE_SECONDS = 90.0
_OVERLOADED = 2.0  # runnable processes for each core
_POLITE = {  # take no more of the GPU than is needed, and open no window
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "SDL_VIDEODRIVER": "dummy",
    "MPLBACKEND": "agg",
    "PYTHONIOENCODING": "utf-8",
}


def examine_live(snapshot: Snapshot, timeout: float = LIVE_SECONDS) -> None:
    """Add to the snapshot what can be learnt only by running the installed code."""
    packages = Packages.of(snapshot)
    targets, snapshot.unprobed = choose_targets(snapshot, packages)
    audit, groups = NameAudit(packages), in_groups(targets, packages)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        prober = _Prober(snapshot, packages, folder, timeout)
        results = processes.in_parallel(lambda key: prober.probe(groups[key], audit.names_for(key)), groups, 4)
        snapshot.probes = [probe for each in results for probe in each.probes]
        if not any(probe.failed and probe.distribution in ("numpy", "pygame") for probe in snapshot.probes):
            snapshot.renderings = draw_frames(snapshot)
        absent = {name: part for each in results for name, part in each.absent.items()}
        snapshot.missing_names = audit.missing(absent)
        failed = {probe.distribution for probe in snapshot.probes if probe.failed}
        for target in audit.doubtful_modules(absent):
            if target.distribution not in failed and target.entries not in {each.entries for each in targets}:
                snapshot.probes += [probe for probe in prober.probe([target], []).probes if probe.failed]


@dataclass
class _Results:
    probes: list[Probe] = field(default_factory=list)
    absent: dict[str, str] = field(default_factory=dict)  # for each name that is not there, how far it resolves


@dataclass(frozen=True)
class _Prober:
    snapshot: Snapshot
    packages: Packages
    folder: str
    timeout: float

    def probe(self, targets: list[ProbeTarget], names: list[str]) -> _Results:
        """After a failure the rest get a new child, unless they need what could not be imported."""
        results = _Results()
        while targets:
            done = self._run(targets, names)
            new = self._read(done, targets)
            results.probes += new
            for reported in probes.results(done.stdout):
                results.absent |= reported.get("absent", {})
            targets = targets[len(new) :]
            if new[-1].failed and new[-1].stage == "import":
                targets = [each for each in targets if not self._needs(each.distribution, new[-1].distribution)]
        return results

    def _needs(self, user: str, needed: str) -> bool:
        return needed in self.packages.closure(user) or user in self.packages.trainers.get(family(needed), [])

    def _run(self, targets: list[ProbeTarget], names: list[str]) -> processes.Finished:
        request = {
            "targets": [(list(target.entries), target.exercise) for target in targets],
            "shadowed": [
                each.module for each in self.snapshot.shadows if each.origin == "PYTHONPATH" and not each.owner
            ],
            "names": names,
            "never_import": [
                row.distribution.replace("-", "_") for row in table(Library) if not row.entry and not row.versions
            ],
        }
        file = Path(self.folder, f"{targets[0].distribution}.request")
        file.write_text(ascii(request), encoding="ascii")
        python_path = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        env = {**_POLITE, **os.environ, "PYTHONPATH": os.pathsep.join(python_path)}
        command = [self.snapshot.interpreter.executable, probes.script("live"), str(file)]
        return processes.run(command, timeout=self.timeout, env=env, cwd=self.folder)

    def _read(self, done: processes.Finished, targets: list[ProbeTarget]) -> list[Probe]:
        results: list[Probe] = []
        stage, pending = "import", True
        for reported in (each for each in probes.results(done.stdout) if "absent" not in each):
            stage, pending = reported.get("stage", stage), "outcome" not in reported
            if not pending:
                target = targets[len(results)]
                results.append(
                    Probe(target.distribution, target.entries[-1], stage=stage, known=target.known, **reported)
                )
        if pending:
            target = targets[len(results)]
            outcome: Ending = "hung" if done.status is None else "crashed"
            probe = Probe(target.distribution, target.entries[-1], outcome, stage, f"the process {done.ending}")
            probe.known, probe.starved = target.known, outcome == "hung" and _is_overloaded()
            results.append(probe)
        for probe in results:
            if probe.failed or probe.gpu is False:
                probe.output = done.stderr[-6000:]
            if probe.failed:
                probe.failure = failure_in(done.stderr, self.snapshot.distributions)
                probe.failure.ending, probe.blamed = done.ending, probe.failure.distributions
        return results


def _is_overloaded() -> bool:
    import psutil

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return bool(psutil.getloadavg()[0] > _OVERLOADED * cores)
