"""The plan, and what became of it, as reports."""

import shlex
import shutil
from collections.abc import Iterator
from dataclasses import replace

from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.secrets import without_secrets
from rldoctor.base.text.wording import counted, listed, sentence
from rldoctor.diagnose.collect.host import PACKAGE_MANAGERS
from rldoctor.diagnose.diagnosis import describe_gpus
from rldoctor.installers.pythons import installed
from rldoctor.installers.system import SYSTEM_INSTALL
from rldoctor.matrices.lookup import source_builds, system_package
from rldoctor.model.findings import Finding, Severity, advice
from rldoctor.model.packages import Packages
from rldoctor.model.project import Need
from rldoctor.model.report import Report
from rldoctor.model.requirements import allows, public
from rldoctor.workflows.setup.builder import Built
from rldoctor.workflows.setup.departures import Departures
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.proof import proving_command

_MOST_ROWS = 25


def describe_plan(plan: Plan) -> Report:
    python = plan.pythons[0]
    era = plan.era
    inferred = [*plan.needs.inferred, *plan.needs.if_missing.values()]
    rows = _package_rows(plan, inferred)
    heading = [
        f"A new environment for {plan.project.folder}, in {plan.prefix}",
        python_and_card(python, plan),
        f"Unpinned packages as of {era.day or 'today'}: {era.reason}",
    ]
    places = [*plan.project.indexes, *plan.project.find_links]
    if places:
        heading.append(without_secrets(f"The project also takes packages from {listed(places)}"))
    needs_as_json = []
    for need in [*plan.needs.declared, *inferred]:
        requirement = without_secrets(str(need))
        needs_as_json.append({"requirement": requirement, "from": need.place, "inferred": need in inferred})
    fields = {
        "prefix": str(plan.prefix),
        "ready": False,
        "python": {"version": python},
        "date": era.day and era.day.isoformat(),
        "needs": needs_as_json,
    }
    proof = shell_line(proving_command(plan).words)[:300]
    return Report(
        [*_licence(plan), *_unknown_imports(plan), *_unread(plan)],
        heading,
        fields=fields,
        tables=[[["Package", "From"], *rows]] if rows else [],
        closing=f"Packages that have no wheel run their own code as they are built. The proof is: {proof}",
    )


def _package_rows(plan: Plan, inferred: list[Need]) -> list[list[str]]:
    """List each package with where it is from. What was inferred is never cut short: the user must look at it."""
    declared = plan.needs.declared
    rows = []
    for need in declared[:_MOST_ROWS]:
        rows.append([without_secrets(str(need)), need.place])
    if len(declared) > _MOST_ROWS:
        rows.append([f"and {len(declared) - _MOST_ROWS} more", ""])
    for need in inferred:
        rows.append([without_secrets(str(need)), f"inferred, from {need.place}"])
    for need in plan.steering.added:
        rows.append([without_secrets(str(need)), need.place])
    return rows


def python_and_card(version: str, plan: Plan) -> str:
    minor = ".".join(version.split(".")[:2])
    remark = "" if installed(minor) else " (to be downloaded)"
    return f"Python {version}{remark}; {describe_gpus(plan.machine.driver)}"


def _licence(plan: Plan) -> Iterator[Finding]:
    for need in plan.needs.wanted:
        if need.accepts_licence:
            yield Finding(
                "info",
                "Atari's ROMs are not downloaded",
                f"{need.place} asks for {need}, which accepts the ROMs' licence as it is installed.",
                advice("if you need the ROMs and accept their licence, run this in the new environment", "AutoROM"),
                id="setup-licence",
            )
            return


def _unknown_imports(plan: Plan) -> Iterator[Finding]:
    """Warn of each import that nothing is known to provide."""
    if plan.needs.declared:  # one of those packages most likely has the module
        return
    for imported in plan.needs.unknown:
        cause = f"{imported.file}:{imported.line} imports it, and no package of that name had it at the project's date."
        yield Finding("warning", f"Nothing is known to provide {imported.top}", cause, id="setup-import-unknown")


def _unread(plan: Plan) -> Iterator[Finding]:
    for text in plan.project.unread[:5]:
        yield Finding("info", "A part of the project could not be read", without_secrets(text), id="project-not-read")


def departures(plan: Plan, packages: Packages, python: str, made: Departures) -> Iterator[Finding]:
    """Yield a finding, with the reason, for each declared version that the environment does not have."""
    if not allows(plan.project.python, python) and not any(python.startswith(f"{minor}.") for minor in plan.pythons):
        cause = f"The project asks for Python {plan.project.python}. The build that suits the card needs a later one."
        yield Finding("warning", f"Python {python} is used", cause, id="setup-departure")
    yield from _unmet_needs(plan, packages, made)
    yield from _other_moves(plan, packages, made)
    if made.unneeded:
        title = f"{counted(len(made.unneeded), 'dead pin')} that the code does not import went unused"
        cause = f"The index has no {listed(map(str, made.unneeded), 200)} for this Python."
        yield Finding("info", title, cause, id="setup-left-out")
    for note in made.notes:
        yield Finding("info", "The plan was changed", without_secrets(note), id="setup-departure")


def _unmet_needs(plan: Plan, packages: Packages, made: Departures) -> Iterator[Finding]:
    """Warn of each package that has another version or source than the project asks for."""
    for need in plan.needs.wanted:
        found = packages.find(need.name)
        if not found or plan.steering.overrules(need) or need in made.unneeded or not need.applies(packages.markers):
            continue
        if not allows(public(need.specifier), found.version) or (need.source and need.name in made.moved):
            why = made.moved.get(need.name, "the project's command did not work with that")
            cause = f"{need.place} asks for {need}, but {why.rstrip('.')}."
            yield Finding("warning", f"{found} is used", cause, packages=(need.name,), id="setup-departure")


def _other_moves(plan: Plan, packages: Packages, made: Departures) -> Iterator[Finding]:
    """Mention each package that was moved, and for which the project names no version or source."""
    declared = {need.name for need in plan.needs.wanted if need.specifier or need.source}
    for name, why in made.moved.items():
        if name in declared or name in made.followers:
            continue
        found = packages.find(name)
        if found:
            yield Finding("info", f"{found} is used", f"{sentence(why)}.", packages=(name,), id="setup-departure")


def repairs(steps: list[dict[str, str | None]]) -> list[list[list[str]]]:
    """Return a list of one table of what the search changed, or an empty list if it changed nothing."""
    if not steps:
        return []
    table = [["Step", "What", "Before", "After", "For"]]
    for step in steps:
        table.append([value or "" for value in step.values()])
    return [table]


def gaps(made: Departures, built: Built | None, severity: Severity) -> Iterator[Finding]:
    """Yield findings for what is not in the environment, with all the system packages that would help in one."""
    if built and built.absent_files:
        yield replace(_system_packages(built), severity=severity)
    for need, why in made.left_out.items():
        cause = without_secrets(f"{need.place} asks for {need}, but {why}")
        yield Finding("warning", f"{need.name} was left out", cause, packages=(need.name,), id="setup-left-out")
    if not built:
        return
    for failure in built.failed:
        cause = failure.last_error
        row = source_builds().get(failure.name)
        if row and row.note:
            cause += f" ({row.note})"
        yield Finding(
            "warning",
            f"{failure.name} does not build, and was left out",
            cause,
            evidence=tuple(failure.output.splitlines()[-20:]),
            packages=(failure.name,),
            id="setup-left-out",
        )


def _system_packages(built: Built) -> Finding:
    files = list(dict.fromkeys(built.absent_files))
    commands = _commands_to_install(files)
    return Finding(
        "error",
        f"The machine lacks {counted(len(files), 'file')} that a build needs",
        f"Building {listed(failure.name for failure in built.failed)} needs {listed(files, 20)}.",
        advice("install them, and run setup again", *commands),
        id="setup-system-packages",
    )


def _commands_to_install(files: list[str]) -> list[str]:
    """Return the command with which this machine's package manager installs the files, if one is known."""
    manager = _package_manager()
    if not manager:
        return []
    names = []
    for file in files:
        row = system_package(file)
        if not row:
            continue
        name = getattr(row, manager, "")
        if name and name not in names:
            names.append(name)
    if not names:
        return []
    return [shell_line([*SYSTEM_INSTALL[manager], *names])]


def _package_manager() -> str | None:
    for name, program in PACKAGE_MANAGERS.items():
        if shutil.which(program):
            return name
    return None


def training_commands(plan: Plan) -> str:
    """Offer the commands that the README and the entry points show. The text begins on a new line, or is empty."""
    if plan.command or not plan.project.commands:
        return ""
    offers = [f"  --run {shlex.quote(line)}" for line in plan.project.commands]
    return "\n".join(["", "No training was run. To prove it, give `setup` or `check` one of these:", *offers])
