"""Importing and using what is installed, in children with a time limit."""

import os
import tempfile
from collections.abc import Mapping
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


def examine_live(snapshot: Snapshot, timeout: float = LIVE_SECONDS, variables: Mapping[str, str] = os.environ) -> None:
    """Add to the snapshot what can be learnt only by running the installed code."""
    packages = Packages.of(snapshot)
    targets, snapshot.unprobed = choose_targets(snapshot, packages)
    audit = NameAudit(packages)
    groups = in_groups(targets, packages)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        prober = _Prober(snapshot, packages, folder, timeout, variables)

        def probe_group(framework: str) -> _Results:
            return prober.probe(groups[framework], audit.names_for(framework))

        combined = _Results()
        for results in processes.in_parallel(probe_group, groups, 4):
            combined.probes += results.probes
            combined.absent |= results.absent
        snapshot.probes = combined.probes
        failed = {probe.distribution for probe in snapshot.probes if probe.failed}
        if "numpy" not in failed and "pygame" not in failed:
            snapshot.renderings = draw_frames(snapshot, variables)
        snapshot.missing_names = audit.missing(combined.absent)
        probed_entries = {target.entries for target in targets}
        for target in audit.doubtful_modules(combined.absent):
            if target.distribution not in failed and target.entries not in probed_entries:
                second_look = prober.probe([target], [])
                snapshot.probes += [probe for probe in second_look.probes if probe.failed]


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
    variables: Mapping[str, str]

    def probe(self, targets: list[ProbeTarget], names: list[str]) -> _Results:
        """Probe the targets. After a failure the rest get a new child, unless they need what could not be imported."""
        results = _Results()
        while targets:
            done = self._run(targets, names)
            new = self._read(done, targets)
            results.probes += new
            for reported in probes.results(done.stdout):
                results.absent |= reported.get("absent", {})
            targets = targets[len(new) :]
            last = new[-1]
            if last.failed and last.stage == "import":
                targets = [target for target in targets if not self._needs(target.distribution, last.distribution)]
        return results

    def _needs(self, user: str, needed: str) -> bool:
        return needed in self.packages.closure(user) or user in self.packages.trainers.get(family(needed), [])

    def _run(self, targets: list[ProbeTarget], names: list[str]) -> processes.Finished:
        request = {
            "targets": [(list(target.entries), target.exercise) for target in targets],
            "shadowed": _shadowed_modules(self.snapshot),
            "names": names,
            "never_import": _never_imported(),
        }
        file = Path(self.folder, f"{targets[0].distribution}.request")
        file.write_text(ascii(request), encoding="ascii")
        entries = self.variables.get("PYTHONPATH", "").split(os.pathsep)
        python_path = [os.path.abspath(entry) for entry in entries if entry]
        env = {**_POLITE, **self.variables, "PYTHONPATH": os.pathsep.join(python_path)}
        command = [self.snapshot.interpreter.executable, probes.script("live"), str(file)]
        return processes.run(command, timeout=self.timeout, env=env, cwd=self.folder)

    def _read(self, done: processes.Finished, targets: list[ProbeTarget]) -> list[Probe]:
        """Return a probe for each target that the child reached."""
        results: list[Probe] = []
        stage = "import"
        pending = True
        for reported in probes.results(done.stdout):
            if "absent" in reported:
                continue
            stage = reported.get("stage", stage)
            pending = "outcome" not in reported
            if not pending:
                target = targets[len(results)]
                probe = Probe(target.distribution, target.entries[-1], stage=stage, known=target.known, **reported)
                results.append(probe)
        if pending:
            results.append(_unfinished_probe(targets[len(results)], stage, done))
        for probe in results:
            if probe.failed or probe.gpu is False:
                probe.output = done.stderr[-6000:]
            if probe.failed:
                probe.failure = failure_in(done.stderr, self.snapshot.distributions)
                probe.failure.ending = done.ending
                probe.blamed = probe.failure.distributions
        return results


def _shadowed_modules(snapshot: Snapshot) -> list[str]:
    return [shadow.module for shadow in snapshot.shadows if shadow.origin == "PYTHONPATH" and not shadow.owner]


def _never_imported() -> list[str]:
    return [row.distribution.replace("-", "_") for row in table(Library) if not row.entry and not row.versions]


def _unfinished_probe(target: ProbeTarget, stage: str, done: processes.Finished) -> Probe:
    """Return the probe of the target on which the child hung or crashed."""
    outcome: Ending = "hung" if done.status is None else "crashed"
    probe = Probe(target.distribution, target.entries[-1], outcome, stage, f"the process {done.ending}")
    probe.known = target.known
    probe.starved = outcome == "hung" and _is_overloaded()
    return probe


def _is_overloaded() -> bool:
    import psutil

    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    else:
        cores = os.cpu_count() or 1
    return bool(psutil.getloadavg()[0] > _OVERLOADED * cores)
