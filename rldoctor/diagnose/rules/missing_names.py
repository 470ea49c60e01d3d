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
    failed = {probe.distribution for probe in case.snapshot.probes if probe.failed}
    met = {each.blame.absence.dotted for each in find_incidents(case.snapshot) if each.blame.absence}
    pairs: dict[tuple[str, str], list[MissingName]] = defaultdict(list)
    for missing in case.snapshot.missing_names:
        if missing.user not in failed and missing.name not in met:
            pairs[missing.user, missing.owner].append(missing)
    for (user, owner), names in pairs.items():
        worst = max(names, key=lambda each: (each.share_broken >= _MUCH_OF_A_PACKAGE, each.at_first_step))
        if worst.share_broken >= _MUCH_OF_A_PACKAGE:
            effect = f"{worst.share_broken:.0%} of its modules cannot be imported."
        else:
            effect = "An episode fails there." if worst.at_first_step else ""
        cause = (
            f"{case.named(user)} uses {listed((each.name for each in [worst, *names]), 4)} ({worst.module}, line "
            f"{worst.line}), which {case.named(owner)} does not have. {effect or 'Your program may never reach that.'}"
        )
        fix = advice("if your program fails, search for a cure", 'rldoctor fix --run "python YOUR_SCRIPT.py"')
        row = lookup.removed_name(worst.name)
        if effect and row and row.package not in FRAMEWORKS:
            back = f"{owner}<{row.removed_in}"
            fix = repair(f"install {back}", Remedy(require=(back,)))
        title = f"{user} uses {worst.name}, which this {owner} does not have"
        yield Finding("warning" if effect else "info", title, cause, fix, packages=(user, owner))
