"""Running the rules, and arranging their findings: root causes first, with symptoms folded under them."""

import traceback
from collections.abc import Collection, Iterable
from dataclasses import replace

from rldoctor.base.system.debug import debug
from rldoctor.installers.cures import with_commands
from rldoctor.matrices.lookup import family
from rldoctor.model.failure import Run
from rldoctor.model.findings import SEVERITIES, Finding, advice
from rldoctor.registry.rules import Case, Layer, Role, Rule, all_rules


def diagnose(case: Case, *, select: Collection[str] = (), ignore: Collection[str] = ()) -> list[Finding]:
    """Run the rules, and return the root causes, gravest first, each with its symptoms."""
    roots: list[Finding] = []
    for rule in all_rules().values():
        examinable = case.python.path or case.described or rule.layer is Layer.INTERPRETER
        is_wanted = rule.id not in ignore and (not select or rule.id in select)
        if not examinable or not (is_wanted or case.snapshot.run):
            continue
        for finding in _findings_of(rule, case):
            if is_wanted or finding.stops_command:  # no filter may make a failing command pass
                _add_finding(roots, finding, rule)
    return sorted(roots, key=lambda root: (SEVERITIES.index(root.severity), _is_aside(root, case)))


def _add_finding(roots: list[Finding], finding: Finding, rule: Rule) -> None:
    """Fold a symptom under the first root that explains it. Any other finding becomes a root."""
    if Role.SYMPTOM in rule.role:
        for index, root in enumerate(roots):
            if _explains(root, finding):
                debug(f"{finding.id}: {finding.title} (folded under {root.id})")
                roots[index] = _with_symptom(root, finding)
                return
    debug(f"{finding.id}: {finding.title}")
    roots.append(finding)


def _findings_of(rule: Rule, case: Case) -> list[Finding]:
    """Run one rule. If it raises, that becomes one finding, so that the others still run."""
    try:
        return [with_commands(replace(finding, id=rule.id), case.snapshot) for finding in rule.check(case)]
    except Exception as error:
        cause = f"The rule {rule.id} raised {type(error).__name__}: {error}"
        fix = advice("please report this, with the output of `rldoctor check --verbose`")
        evidence = tuple(traceback.format_exc().splitlines()[-8:])
        return [Finding("unknown", "One check could not be made", cause, fix, evidence, id="not-examined")]


def _with_symptom(cause: Finding, symptom: Finding) -> Finding:
    return replace(
        cause,
        severity=min(cause.severity, symptom.severity, key=SEVERITIES.index),
        symptoms=(*cause.symptoms, symptom),
        stops_command=cause.stops_command or symptom.stops_command,
    )


def _explains(cause: Finding, symptom: Finding) -> bool:
    """Tell whether the cause accounts for the symptom, which takes a package in common.

    One that is merely suspected counts only for a cause that is an error itself.
    """
    rule = all_rules()[cause.id]
    if Role.CAUSE not in rule.role or cause.severity not in ("error", "warning") or symptom.stands_alone:
        return False
    if cause.stands_alone or (symptom.stops_command and rule.layer >= Layer.VERSIONS):
        return False  # a mismatch of versions may be beside the point, where the command's own failure is known
    # Two packages that each fall out with numpy have two faults, unless numpy's own files are the trouble.
    is_own_quarrel = all_rules()[symptom.id].layer is Layer.VERSIONS and rule.layer > Layer.FILES
    shared = _share(cause.packages, symptom.packages[:1] if is_own_quarrel else symptom.packages)
    shared |= cause.severity == "error" and _share(cause.packages, symptom.suspects)
    if rule.layer is Layer.DRIVER or Role.GPU_ONLY in rule.role:
        return symptom.costs_gpu and (shared or not cause.packages)
    return shared


def _share(some: Iterable[str], others: Iterable[str]) -> bool:
    return not {*map(family, some)}.isdisjoint(map(family, others))


def _is_aside(finding: Finding, case: Case) -> bool:
    """Tell whether the finding is about a framework that the installed RL libraries don't train with."""
    idle = {build.framework for build in case.snapshot.builds} - set(case.packages.trainers)
    return bool(case.packages.trainers and finding.packages and family(finding.packages[0]) in idle)


def around_command(findings: list[Finding], run: Run) -> list[Finding]:
    """Set apart as latent what does not bear on the user's command. Once that has been run, it is the judge.

    A loss of the GPU always bears on it, since a command that falls back to the CPU does not fail. So does a known
    fault in a package that it imported, since some give wrong numbers with no error.
    """
    failures = [finding for finding in findings if finding.stops_command]
    involved = _families_involved(failures)
    bearing = []
    latent = []
    for finding in findings:
        if finding.stops_command:
            continue
        related = finding.packages and family(finding.packages[0]) in involved
        is_the_machines = all_rules()[finding.id].layer <= Layer.DRIVER and not finding.packages
        related = related or _was_in_use(finding, run)
        if related or is_the_machines or finding.costs_gpu or finding.severity not in ("error", "warning"):
            bearing.append(finding)
        else:
            latent.append(replace(finding, severity="info", title=f"Latent: {finding.title}", latent=True))
    return [*failures, *bearing, *latent]


def _families_involved(failures: list[Finding]) -> set[str]:
    """Return the families of the packages that have a part in the command's failure."""
    families: set[str] = set()
    for root in failures:
        for finding in (root, *root.symptoms):
            if finding.stops_command and not finding.stands_alone:
                families.update(map(family, finding.packages))
    return families


def _was_in_use(finding: Finding, run: Run) -> bool:
    """Tell whether the finding is a known fault in a package that the command imported.

    Unmet metadata is no known fault, and a library or a name that is missing would have raised if it were needed.
    """
    is_known_fault = all_rules()[finding.id].layer in (Layer.FILES, Layer.BINARY_INTERFACE, Layer.VERSIONS)
    if not is_known_fault or finding.id == "removed-name" or not finding.packages:
        return False
    return family(finding.packages[0]) in map(family, run.imported)
