"""Did a repair cure what it meant to, and harm nothing?"""

from rldoctor.diagnose.diagnosis import Diagnosis
from rldoctor.matrices.lookup import family
from rldoctor.model.findings import Finding, Remedy
from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Probe


def identity(finding: Finding) -> tuple[str, frozenset[str]]:
    return finding.id, frozenset(finding.packages)


def survivor(targets: list[Finding], after: Diagnosis) -> Finding | None:
    """Give a finding that the repair was for, and that is still there."""
    meant = {(identity(target), _first_remedy(target)) for target in targets}
    for finding in after.findings:
        if finding.severity != "info" and (identity(finding), _first_remedy(finding)) in meant:
            return finding
    return None


def _first_remedy(finding: Finding) -> Remedy | None:
    """Give the finding's first remedy, by which faults are told apart.

    A fault of the same kind that needs another remedy is a second one, which the first had hidden.
    """
    if finding.fix and finding.fix.remedies:
        return finding.fix.remedies[0]
    return None


def harm(before: Diagnosis, after: Diagnosis) -> str | None:
    """Say why a repair must not stand, if it must not. Neither diagnosis may have left findings out."""
    run = after.snapshot.run
    if run and run.failure:
        return f"the command still fails: {run.failure.summary}"
    earlier = before.snapshot.run
    if run and earlier and earlier.used_gpu and run.device == "cpu":
        return f"the command's work would move from {earlier.device} to the CPU"
    if not run:
        probe = _changed_in_vain(before, after)
        if probe and not newly_failing(before, after):
            return f"{probe.distribution} would be changed, and still fail: {_error_line(probe)}"
    return harm_beside_command(before, after)


def harm_beside_command(before: Diagnosis, after: Diagnosis) -> str | None:
    """Name something that worked and now does not, if there is any."""
    failing = newly_failing(before, after)
    if failing:
        probe = failing[0]
        return f"{probe.distribution} worked before, and would now fail: {_error_line(probe)}"
    errors = new_errors(before, after)
    if errors:
        return f"it would cause a new error: {errors[0].title}"
    return None


def newly_failing(before: Diagnosis, after: Diagnosis) -> list[Probe]:
    """List the libraries that worked and now do not, unless all that they lack is a driver for their new GPU build."""
    lacks_only_driver = set()
    for finding in after.findings:
        if finding.id == "missing-system-library" and finding.severity == "warning":
            lacks_only_driver.add(finding.packages[0])
    worked = _worked(before)
    failing = []
    for probe in after.snapshot.probes:
        is_newly_broken = _is_broken(probe) and family(probe.distribution) in worked
        if is_newly_broken and lacks_only_driver.isdisjoint([probe.distribution, *probe.blamed]):
            failing.append(probe)
    return failing


def new_errors(before: Diagnosis, after: Diagnosis) -> list[Finding]:
    """List the errors that a repair caused. One in a package that was already broken was only uncovered."""
    known = []
    for finding in before.findings:
        known += [finding, *finding.symptoms]
    broken = _broken_families(known)
    packages = Packages.of(before.snapshot)
    worked = _worked(before)

    def was_uncovered(finding: Finding) -> bool:
        if not finding.packages:
            return False
        victim = packages.find(finding.packages[0])
        if not victim or family(victim.name) in worked:
            return False
        return any(family(name) in broken for name in packages.closure(victim.name))

    seen = {identity(finding) for finding in known}
    errors = []
    for finding in after.findings:
        if finding.severity == "error" and identity(finding) not in seen and not was_uncovered(finding):
            errors.append(finding)
    return errors


def _broken_families(findings: list[Finding]) -> set[str]:
    """Give the families that an error blames first, and all those whose files are mixed with others."""
    broken = set()
    for finding in findings:
        if finding.packages and finding.severity == "error":
            broken.add(family(finding.packages[0]))
        if finding.id in ("overlapping-distributions", "interrupted-install"):
            broken.update(map(family, finding.packages))
    return broken


def _changed_in_vain(before: Diagnosis, after: Diagnosis) -> Probe | None:
    """Give the probe of a library whose version changed, and that fails for more than a missing module."""
    versions = before.snapshot.versions
    moved = set()
    for dist in after.snapshot.distributions:
        if dist.name in versions and versions[dist.name] != dist.version:
            moved.add(dist.name)
    for probe in after.snapshot.probes:
        if _is_broken(probe) and probe.distribution in moved and "No module named" not in probe.error:
            return probe
    return None


def _worked(diagnosis: Diagnosis) -> set[str]:
    return {family(probe.distribution) for probe in diagnosis.snapshot.probes if probe.outcome == "ok"}


def _is_broken(probe: Probe) -> bool:
    """Say whether the probe failed through the library's own fault.

    Our own job may need an optional module, or may have been starved of time. Neither is the library's fault.
    """
    return probe.failed and not probe.starved and not (probe.stage == "use" and "No module named" in probe.error)


def _error_line(probe: Probe) -> str:
    return probe.error.splitlines()[0][:200]
