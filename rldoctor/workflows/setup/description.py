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
from rldoctor.model.report import Report
from rldoctor.model.requirements import allows, public
from rldoctor.workflows.setup.builder import Built
from rldoctor.workflows.setup.negotiation import Departures
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.proof import proving_command

_MOST_ROWS = 25


def describe_plan(plan: Plan) -> Report:
    needs, python, era = plan.needs, plan.pythons[0], plan.era
    inferred = [*needs.inferred, *needs.if_missing.values()]
    # What was inferred is never cut short, since it is what the user must look at.
    shown = needs.declared[:_MOST_ROWS]
    rows = [[without_secrets(str(need)), need.place] for need in shown]
    rows += [[f"and {len(needs.declared) - len(shown)} more", ""]] if shown != needs.declared else []
    rows += [[without_secrets(str(need)), f"inferred, from {need.place}"] for need in inferred]
    rows += [[without_secrets(str(need)), need.place] for need in plan.steering.added]
    heading = [
        f"A new environment for {plan.project.folder}, in {plan.prefix}",
        python_and_card(python, plan),
        f"Unpinned packages as of {era.day or 'today'}: {era.reason}",
    ]
    if places := [*plan.project.indexes, *plan.project.find_links]:
        heading.append(without_secrets(f"The project also takes packages from {listed(places)}"))
    fields = {
        "prefix": str(plan.prefix),
        "ready": False,
        "python": {"version": python},
        "date": era.day and era.day.isoformat(),
        "needs": [
            {"requirement": without_secrets(str(need)), "from": need.place, "inferred": need in inferred}
            for need in [*needs.declared, *inferred]
        ],
    }
    proof = shell_line(proving_command(plan).words)[:300]
    return Report(
        [*_licence(plan), *_unknown_imports(plan), *_unread(plan)],
        heading,
        fields=fields,
        tables=[[["Package", "From"], *rows]] if rows else [],
        closing=f"Packages that have no wheel run their own code as they are built. The proof is: {proof}",
    )


def python_and_card(version: str, plan: Plan) -> str:
    is_here = installed(".".join(version.split(".")[:2]))
    return f"Python {version}{'' if is_here else ' (to be downloaded)'}; {describe_gpus(plan.machine.driver)}"


def _licence(plan: Plan) -> Iterator[Finding]:
    if need := next((need for need in plan.needs.wanted if need.accepts_licence), None):
        yield Finding(
            "info",
            "Atari's ROMs are not downloaded",
            f"{need.place} asks for {need}, which accepts the ROMs' licence as it is installed.",
            advice("if you need the ROMs and accept their licence, run this in the new environment", "AutoROM"),
            id="setup-licence",
        )


def _unknown_imports(plan: Plan) -> Iterator[Finding]:
    """Where the project declares packages, one of those most likely has the module."""
    if not plan.needs.declared:
        for each in plan.needs.unknown:
            cause = f"{each.file}:{each.line} imports it, and no wheel of that name had it at the project's date."
            yield Finding("warning", f"Nothing is known to provide {each.top}", cause, id="setup-import-unknown")


def _unread(plan: Plan) -> Iterator[Finding]:
    for text in plan.project.unread[:5]:
        yield Finding("info", "A part of the project could not be read", without_secrets(text), id="project-not-read")


def departures(plan: Plan, packages: Packages, python: str, made: Departures) -> Iterator[Finding]:
    """Each declared version that the environment does not have, with the reason."""
    if not allows(plan.project.python, python) and not any(python.startswith(f"{minor}.") for minor in plan.pythons):
        cause = f"The project asks for Python {plan.project.python}. The build that suits the card needs a later one."
        yield Finding("warning", f"Python {python} is used", cause, id="setup-departure")
    for need in plan.needs.wanted:
        found = packages.find(need.name)
        if not found or plan.steering.overrules(need) or need in made.unneeded or not need.applies(packages.markers):
            continue
        if not allows(public(need.specifier), found.version) or (need.source and need.name in made.moved):
            why = made.moved.get(need.name, "the project's command did not work with that")
            cause = f"{need.place} asks for {need}, but {why.rstrip('.')}."
            yield Finding("warning", f"{found} is used", cause, packages=(need.name,), id="setup-departure")
    declared = {need.name for need in plan.needs.wanted if need.specifier or need.source}
    for name, why in made.moved.items():
        if name not in declared and name not in made.followers and (found := packages.find(name)):
            yield Finding("info", f"{found} is used", f"{sentence(why)}.", packages=(name,), id="setup-departure")
    if made.unneeded:
        title = f"{counted(len(made.unneeded), 'dead pin')} that the code does not import went unused"
        cause = f"The index has no {listed(map(str, made.unneeded), 200)} for this Python."
        yield Finding("info", title, cause, id="setup-left-out")
    for note in made.notes:
        yield Finding("info", "The plan was changed", without_secrets(note), id="setup-departure")


def repairs(steps: list[dict[str, str | None]]) -> list[list[list[str]]]:
    """A table of what the search changed, if it changed anything."""
    rows = [[value or "" for value in step.values()] for step in steps]
    return [[["Step", "What", "Before", "After", "For"], *rows]] if rows else []


def gaps(made: Departures, built: Built | None, severity: Severity) -> Iterator[Finding]:
    """What is not in the environment, with all the system packages that would help in one finding."""
    if built and built.absent_files:
        yield replace(_system_packages(built), severity=severity)
    for need, why in made.left_out.items():
        cause = without_secrets(f"{need.place} asks for {need}, but {why}")
        yield Finding("warning", f"{need.name} was left out", cause, packages=(need.name,), id="setup-left-out")
    for failure in built.failed if built else []:
        row = source_builds().get(failure.name)
        yield Finding(
            "warning",
            f"{failure.name} does not build, and was left out",
            f"{failure.last_error}" + (f" ({row.note})" if row and row.note else ""),
            evidence=tuple(failure.output.splitlines()[-20:]),
            packages=(failure.name,),
            id="setup-left-out",
        )


def _system_packages(built: Built) -> Finding:
    manager = next((name for name, program in PACKAGE_MANAGERS.items() if shutil.which(program)), None)
    files = list(dict.fromkeys(built.absent_files))
    rows = filter(None, map(system_package, files)) if manager else []
    names = list(dict.fromkeys(filter(None, (getattr(row, manager or "", "") for row in rows))))
    commands = [shell_line([*SYSTEM_INSTALL[manager], *names])] if manager and names else []
    return Finding(
        "error",
        f"The machine lacks {counted(len(files), 'file')} that a build needs",
        f"Building {listed(failure.name for failure in built.failed)} needs {listed(files, 20)}.",
        advice("install them, and run setup again", *commands),
        id="setup-system-packages",
    )


def training_commands(plan: Plan) -> str:
    """Offer the commands that the README and the entry points show. The text begins on a new line, or is empty."""
    if plan.command or not plan.project.commands:
        return ""
    offers = [f"  --run {shlex.quote(line)}" for line in plan.project.commands]
    return "\n".join(["", "No training was run. To prove it, give `setup` or `check` one of these:", *offers])
