"""Installations that are incomplete, damaged or recorded twice."""

import re
from collections import defaultdict
from collections.abc import Iterator

from rldoctor.base.text.wording import counted, listed
from rldoctor.matrices.lookup import numbers
from rldoctor.model.evidence import is_own_build
from rldoctor.model.findings import Finding, Fix, Remedy, Severity, advice, repair
from rldoctor.model.requirements import normalised
from rldoctor.model.snapshot import Damage, Distribution, Overlap
from rldoctor.registry.rules import Case, Layer, Role, rule


def file_name(path: str) -> str:
    """Return the last part of a path from any system, since snapshots travel."""
    return re.split(r"[/\\]", path)[-1]


def reinstalling(distribution: Distribution) -> Fix:
    if not distribution.from_index or is_own_build(distribution):
        return advice(f"install {distribution.name} again from where it came")
    return repair(f"reinstall {distribution}", Remedy(reinstall=(distribution.name,)))


@rule("interrupted-install", Layer.FILES, Role.CAUSE)
def interrupted_install(case: Case) -> Iterator[Finding]:
    """pip was stopped while it replaced a package.

    It renames the old files to start with `~` and deletes them last. If nothing took their place, the package is gone.
    """
    leftovers = case.snapshot.leftovers
    lost = _lost_packages(case)
    if lost:
        pins = tuple(f"{name}=={version}" for name, version in lost.items())
        yield Finding(
            "error",
            f"An interrupted install left {listed(lost)} missing",
            f"pip moved the files aside to {listed(map(file_name, leftovers))}, and nothing took their place.",
            repair(f"delete the leftovers, install {listed(pins)}", Remedy(require=pins, delete=tuple(leftovers))),
            packages=tuple(lost),
        )
    elif leftovers:
        yield Finding(
            "warning",
            "An interrupted install left files behind",
            f"{listed(map(file_name, leftovers))} are leftovers, which pip reports as invalid distributions.",
            repair("delete them", Remedy(delete=tuple(leftovers))),
        )


def _lost_packages(case: Case) -> dict[str, str]:
    """Return the version of each required package that is not installed, and whose record is among the leftovers."""
    wanted = set()
    for needs in case.packages.needs.values():
        for need in needs:
            wanted.add(normalised(need.name))
    lost = {}
    for path in case.snapshot.leftovers:
        record = re.fullmatch(r"(.[^-]*)-([^-]+)\.dist-info", file_name(path))
        if not record:
            continue
        # pip writes over the first characters of the name, so only its length and its tail are left to go by.
        renamed, version = record.groups()
        tail = normalised(renamed.lstrip("~-=.%"))
        if not tail:
            continue
        for name in sorted(wanted):
            if len(name) == len(renamed) and name.endswith(tail) and not case.packages.find(name):
                lost[name] = version
    return lost


@rule("duplicate-distribution", Layer.FILES, Role.CAUSE)
def duplicate_distribution(case: Case) -> Iterator[Finding]:
    """One folder records two releases of a distribution. The newer was unpacked over the older, whose files remain."""
    copies = defaultdict(list)
    for distribution in case.snapshot.distributions:
        if distribution.metadata.endswith(".dist-info") and not distribution.unreadable:
            copies[distribution.name, distribution.location].append(distribution.version)
    for (name, _), versions in copies.items():
        if len(set(versions)) == 1:
            continue
        versions.sort(key=numbers)
        overlap = _overlap_with_itself(name, case)
        severity: Severity = "warning"
        if overlap:
            on_disk = overlap.versions[overlap.on_disk.index(max(overlap.on_disk))]
            majors = {numbers(version)[:1] for version in versions}
            # Compiled parts of the other release stay in place, and are loaded by what looks for them by name.
            if len(majors) > 1:
                severity = "error"
        else:
            on_disk = versions[-1]
        yield Finding(
            severity,
            f"{name} is installed twice",
            f"{name} {listed(versions)} are both recorded in one folder. The files are mostly those of {on_disk}.",
            repair(f"reinstall {name} {on_disk} alone", Remedy(require=(f"{name}=={on_disk}",), reinstall=(name,))),
            packages=(name,),
        )


def _overlap_with_itself(name: str, case: Case) -> Overlap | None:
    for overlap in case.snapshot.overlaps:
        if set(overlap.names) == {name}:
            return overlap
    return None


@rule("damaged-files", Layer.FILES, Role.EITHER)
def damaged_files(case: Case) -> Iterator[Finding]:
    """Files that a distribution installed are gone or cut short.

    A full disk does this, and so does uninstalling another distribution that shared them. Tests, headers and
    documentation are not counted, and a file that was only edited is just noted.
    """
    for distribution in case.snapshot.distributions:
        damage = distribution.damage
        if not damage:
            continue
        name = distribution.name
        losses = _losses(damage)
        probe = case.probe(name)
        if losses:
            severity: Severity = "error" if damage.loses_code else "warning"
            cause = f"{distribution} is incomplete: {listed(losses)}."
            yield Finding(severity, f"{name} has damaged files", cause, reinstalling(distribution), packages=(name,))
        elif probe and probe.failed:
            cause = f"{listed(damage.modified, 3)} changed after {distribution} was installed, and it now fails."
            fix = advice(reinstalling(distribution).summary)
            yield Finding("warning", f"{name} has modified files", cause, fix, packages=(name,))


def _losses(damage: Damage) -> list[str]:
    """Describe the files that are cut short, and those that are gone."""
    losses = []
    if damage.truncated:
        losses.append(f"{listed(damage.truncated, 3)} is truncated")
    if damage.missing:
        losses.append(f"it lacks {counted(damage.missing_count, 'file')} of its RECORD, such as {damage.missing[0]}")
    return losses


@rule("unreadable-metadata", Layer.FILES, Role.EITHER)
def unreadable_metadata(case: Case) -> Iterator[Finding]:
    """A distribution's METADATA or RECORD is corrupt, so neither pip nor rldoctor can tell what it needs or owns."""
    for distribution in case.snapshot.distributions:
        if not distribution.unreadable:
            continue
        in_use = case.packages.by_name[distribution.name]
        if in_use is distribution:
            fix = reinstalling(distribution)
        else:
            fix = repair(f"delete it: {in_use} has a record of its own", Remedy(delete=(distribution.metadata,)))
        cause = f"{file_name(distribution.metadata)}: {distribution.unreadable}."
        yield Finding("warning", f"{distribution.name} has corrupt metadata", cause, fix, packages=(distribution.name,))


@rule("pip-over-conda", Layer.FILES)
def pip_over_conda(case: Case) -> Iterator[Finding]:
    """pip replaced a package that conda installed. conda's other packages were built for the one it still lists."""
    installed = case.packages.by_name
    for record in case.snapshot.conda:
        found = installed.get(record.distribution or "")
        if not found or found.installer not in ("pip", "uv"):
            continue
        if numbers(found.version)[:2] == numbers(record.version)[:2]:
            continue
        users = [name for name in case.packages.dependents(found.name) if installed[name].installer == "conda"]
        risky = any(installed[name].numpy_abi and not case.imports(name) for name in users)
        cause = f"conda lists {record.name} {record.version}, and the files are those of {found}."
        if users:
            cause += f" conda installed {listed(users)} for the old one."
        yield Finding(
            "warning" if risky else "info",
            f"pip replaced conda's {record.name}",
            cause,
            advice(
                "change conda's packages with conda",
                f"python -m pip uninstall {found.name}",
                f"conda install --force-reinstall {record.name}={record.version}",
            ),
            packages=(found.name,),
        )
