"""What in the project's own files would bring a repaired fault back, and how to prevent it."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.text.wording import listed
from rldoctor.installers.interface import InstallerError
from rldoctor.model.findings import Finding, Fix, advice
from rldoctor.model.packages import Packages
from rldoctor.model.requirements import allows
from rldoctor.model.snapshot import Snapshot
from rldoctor.readers.specs.model import Pin
from rldoctor.readers.specs.reading import read_spec
from rldoctor.repair.keeping import manager_of, project_folder
from rldoctor.repair.plan import Change, Plan

_PATTERNS = (
    "requirements*.txt",
    "requirements/*.txt",
    "pyproject.toml",
    "pixi.toml",
    "Pipfile",
    "uv.lock",
    "poetry.lock",
    "pixi.lock",
    "Pipfile.lock",
    "environment.y*ml",
    "Dockerfile",
)


def relapses(plans: Sequence[Plan], snapshot: Snapshot, *, will_save: bool = False) -> list[Finding]:
    """Report what in the project's files would bring the fault back.

    With `will_save`, the files that --save is about to put right are left out.
    """
    changes = {}
    for plan in plans:
        changes.update({change.name: change for change in plan.changes})
    if not changes or (snapshot.project and snapshot.project.is_being_set_up):  # a set-up lists its departures itself
        return []
    saving, kept_files = _how_to_save(plans, snapshot)
    findings = {}
    is_advised = will_save
    for pin in _pins(project_folder(snapshot), snapshot):
        change = changes.get(pin.name)
        if not change or _agrees(pin, change):
            continue
        is_kept = Path(pin.location.file).resolve() in kept_files
        if is_kept and will_save:
            continue
        if is_kept:
            is_advised = True
        if saving and is_kept:
            fix = saving
        else:
            fix = _by_hand(pin, change, snapshot)
        findings[pin.location] = Finding(
            "warning",
            f"{pin.location.file} would bring the fault back",
            f"Line {pin.location.line} asks for {pin.name}{pin.specifier}.",
            fix,
            id="pin-reverts-repair",
            location=pin.location,
        )
    if saving and not is_advised:
        cause = "The project's files do not ask for it, so a fresh install may bring the fault back."
        return [*findings.values(), Finding("info", "The repair is not saved", cause, saving, id="repair-not-saved")]
    return list(findings.values())


def _agrees(pin: Pin, change: Change) -> bool:
    """Say whether installing the pin would leave the change as it is."""
    if change.after:
        return allows(pin.specifier, change.after)
    return pin.constraint  # a constraint does not bring a removed package back


def _how_to_save(plans: Sequence[Plan], snapshot: Snapshot) -> tuple[Fix | None, set[Path]]:
    """Give the advice, and the files that following it puts right."""
    try:
        manager = manager_of(snapshot, plans)
        edits = manager.edits()
        lines = manager.lines(windows=snapshot.interpreter.windows)
        files = {path.resolve() for path in manager.files()}
    except (InstallerError, UsageError, AttributeError, TypeError):  # `check --file` is where a bad file is reported
        return None, set()
    if not edits:
        return None, set()
    if lines:
        return advice(f"add --save to `rldoctor fix --apply`, or tell {manager.program} yourself", *lines), files
    wishes = []
    for edit in edits:
        if edit.choice.removed:
            wishes.append(f"drop {edit.choice.name}")
        else:
            wishes.append(f"ask for {edit.requirement}")
    return advice(f"add --save to `rldoctor fix --apply`, or {listed(wishes)} in {manager.files()[0].name}"), files


def _by_hand(pin: Pin, change: Change, snapshot: Snapshot) -> Fix:
    """Advise the user how to put this pin right. A lock is never edited by hand."""
    if not pin.location.file.endswith(".lock"):
        if change.after:
            return advice(f"change it to allow {pin.name} {change.after}")
        return advice("delete that line")
    if change.after:
        return advice(f"make the project ask for {pin.name}=={change.after}, and have its manager lock it again")
    users = Packages.of(snapshot).dependents(pin.name)
    reason = f"{listed(users)} asks for it" if users else "another package asks for it"
    return advice(f"{reason}, so exclude {pin.name} in the manager's settings, or repair again after each install")


def _pins(folder: Path, snapshot: Snapshot) -> Iterator[Pin]:
    """Give the pins in the project's files that apply to this environment."""
    for pattern in _PATTERNS:
        for path in sorted(folder.glob(pattern)):
            try:
                pins = read_spec(path).pins
            except UsageError:
                continue
            for pin in pins:
                if pin.applies(snapshot.interpreter.markers):
                    yield pin
