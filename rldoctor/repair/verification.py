"""Did a repair cure what it meant to, and harm nothing?"""

from rldoctor.diagnose.diagnosis import Diagnosis
from rldoctor.matrices.lookup import family
from rldoctor.model.findings import Finding, Remedy
from rldoctor.model.packages import Packages
from rldoctor.model.snapshot import Probe


def identity(finding: Finding) -> tuple[str, frozenset[str]]:
    return finding.id, frozenset(finding.packages)


def survivor(targets: list[Finding], after: Diagnosis) -> Finding | None:
    """A finding that the repair was for, and that is still there."""
    meant = {(identity(target), _first_remedy(target)) for target in targets}
    remaining = (each for each in after.findings if each.severity != "info")
    return next((each for each in remaining if (identity(each), _first_remedy(each)) in meant), None)


def _first_remedy(finding: Finding) -> Remedy | None:
    """A fault of the same kind that needs another remedy is a second one, which the first had hidden."""
    return next(iter(finding.fix.remedies), None) if finding.fix else None


def harm(before: Diagnosis, after: Diagnosis) -> str | None:
    """Why a repair must not stand, if it must not. Neither diagnosis may have left findings out."""
    run = after.snapshot.run
    if run and run.failure:
        return f"the command still fails: {run.failure.summary}"
    earlier = before.snapshot.run
    if run and earlier and earlier.used_gpu and run.device == "cpu":
        return f"the command's work would move from {earlier.device} to the CPU"
    if not run and (probe := _changed_in_vain(before, after)) and not newly_failing(before, after):
        return f"{probe.distribution} would be changed, and still fail: {_error_line(probe)}"
    return harm_beside_command(before, after)


def harm_beside_command(before: Diagnosis, after: Diagnosis) -> str | None:
    """Something that worked and now does not."""
    if probe := next(iter(newly_failing(before, after)), None):
        return f"{probe.distribution} worked before, and would now fail: {_error_line(probe)}"
    if finding := next(iter(new_errors(before, after)), None):
        return f"it would cause a new error: {finding.title}"
    return None


def newly_failing(before: Diagnosis, after: Diagnosis) -> list[Probe]:
    """The libraries that worked and now do not, unless all that they lack is a driver for their new GPU build."""
    lacks_only_driver = {
        f.packages[0] for f in after.findings if f.id == "missing-system-library" and f.severity == "warning"
    }
    worked = _worked(before)
    return [
        probe
        for probe in after.snapshot.probes
        if _is_broken(probe) and family(probe.distribution) in worked
        if not lacks_only_driver & {probe.distribution, *probe.blamed}
    ]


def new_errors(before: Diagnosis, after: Diagnosis) -> list[Finding]:
    """A new error in a package that was already broken was only uncovered, and does not count."""
    known = [each for finding in before.findings for each in (finding, *finding.symptoms)]
    broken = {family(each.packages[0]) for each in known if each.packages and each.severity == "error"}
    mixed = (each for each in known if each.id in ("overlapping-distributions", "interrupted-install"))
    broken |= {family(name) for each in mixed for name in each.packages}
    packages, worked = Packages.of(before.snapshot), _worked(before)

    def was_uncovered(finding: Finding) -> bool:
        victim = packages.find(finding.packages[0]) if finding.packages else None
        if not victim or family(victim.name) in worked:
            return False
        return not broken.isdisjoint(map(family, packages.closure(victim.name)))

    seen = set(map(identity, known))
    errors = (finding for finding in after.findings if finding.severity == "error" and identity(finding) not in seen)
    return [finding for finding in errors if not was_uncovered(finding)]


def _changed_in_vain(before: Diagnosis, after: Diagnosis) -> Probe | None:
    versions = before.snapshot.versions
    moved = {
        each.name for each in after.snapshot.distributions if versions.get(each.name, each.version) != each.version
    }
    failing = (probe for probe in after.snapshot.probes if _is_broken(probe) and probe.distribution in moved)
    return next((probe for probe in failing if "No module named" not in probe.error), None)


def _worked(diagnosis: Diagnosis) -> set[str]:
    return {family(probe.distribution) for probe in diagnosis.snapshot.probes if probe.outcome == "ok"}


def _is_broken(probe: Probe) -> bool:
    """Our own job may need an optional module, or may have been starved of time. Neither is the library's fault."""
    return probe.failed and not probe.starved and not (probe.stage == "use" and "No module named" in probe.error)


def _error_line(probe: Probe) -> str:
    return probe.error.splitlines()[0][:200]
