"""Names that a package takes from a dependency, and that the installed release of the dependency lacks."""

from collections import defaultdict
from collections.abc import Iterator

from rldoctor.base.text.wording import listed
from rldoctor.matrices import lookup
from rldoctor.model.failure import MissingName
from rldoctor.model.findings import Finding, Remedy, advice, repair
from rldoctor.model.snapshot import FRAMEWORKS
from rldoctor.readers.failures.incidents import find_incidents
from rldoctor.registry.rules import Case, Layer, Role, rule

_MUCH_OF_A_PACKAGE = 0.25


@rule("name-missing", Layer.RUN, Role.SYMPTOM)
def name_missing(case: Case) -> Iterator[Finding]:
    """A package imports, but its source uses a name that the installed release of a dependency does not have.

    It is a warning where much of the package can't be imported, or where `reset` or `step` would meet the name.
    Otherwise it is only noted, since most packages hold code that no program reaches.
    """
    for (user, owner), names in _unreported_names(case).items():
        worst = max(names, key=lambda missing: (missing.share_broken >= _MUCH_OF_A_PACKAGE, missing.at_first_step))
        effect = _effect(worst)
        worst_first = [missing.name for missing in [worst, *names]]
        cause = (
            f"{case.named(user)} uses {listed(worst_first, 4)} ({worst.module}, line {worst.line}), "
            f"which {case.named(owner)} does not have. {effect or 'Your program may never reach that.'}"
        )
        row = lookup.removed_name(worst.name)
        if effect and row and row.package not in FRAMEWORKS:
            back = f"{owner}<{row.removed_in}"
            fix = repair(f"install {back}", Remedy(require=(back,)))
        else:
            fix = advice("if your program fails, search for a cure", 'rldoctor fix --run "python YOUR_SCRIPT.py"')
        title = f"{user} uses {worst.name}, which this {owner} does not have"
        yield Finding("warning" if effect else "info", title, cause, fix, packages=(user, owner))


def _unreported_names(case: Case) -> dict[tuple[str, str], list[MissingName]]:
    """Group the missing names by user and owner, leaving out the users that failed and the names that were met."""
    failed = {probe.distribution for probe in case.snapshot.probes if probe.failed}
    met = {incident.blame.absence.dotted for incident in find_incidents(case.snapshot) if incident.blame.absence}
    groups = defaultdict(list)
    for missing in case.snapshot.missing_names:
        if missing.user not in failed and missing.name not in met:
            groups[missing.user, missing.owner].append(missing)
    return groups


def _effect(missing: MissingName) -> str:
    """Say what harm the missing name is known to do, or return "" if none is known."""
    if missing.share_broken >= _MUCH_OF_A_PACKAGE:
        return f"{missing.share_broken:.0%} of its modules cannot be imported."
    if missing.at_first_step:
        return "An episode fails there."
    return ""
