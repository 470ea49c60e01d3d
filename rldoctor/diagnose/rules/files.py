"""Installations that are incomplete, damaged or recorded twice."""

import re
from collections import defaultdict
from collections.abc import Iterator

from rldoctor.base.text.wording import counted, listed
from rldoctor.matrices.lookup import numbers
from rldoctor.model.evidence import is_own_build
from rldoctor.model.findings import Finding, Fix, Remedy, Severity, advice, repair
from rldoctor.model.requirements import normalised
from rldoctor.model.snapshot import Distribution
from rldoctor.registry.rules import Case, Layer, Role, rule


def file_name(path: str) -> str:
    """Of a path from any system, since snapshots travel."""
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
    wanted = {normalised(each.name) for requirements in case.packages.needs.values() for each in requirements}
    lost = {}
    for path in leftovers:
        found = re.fullmatch(r"(.[^-]*)-([^-]+)\.dist-info", file_name(path))
        if not found or not (tail := normalised(found[1].lstrip("~-=.%"))):
            continue
        for name in sorted(wanted):
            if len(name) == len(found[1]) and name.endswith(tail) and not case.packages.find(name):
                lost[name] = found[2]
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


@rule("duplicate-distribution", Layer.FILES, Role.CAUSE)
def duplicate_distribution(case: Case) -> Iterator[Finding]:
    """One folder records two releases of a distribution. The newer was unpacked over the older, whose files remain."""
    copies = defaultdict(list)
    for each in case.snapshot.distributions:
        if each.metadata.endswith(".dist-info") and not each.unreadable:
            copies[each.name, each.location].append(each)
    for (name, _), found in copies.items():
        if len({each.version for each in found}) > 1:
            overlap = next((each for each in case.snapshot.overlaps if set(each.names) == {name}), None)
            versions = sorted((each.version for each in found), key=numbers)
            on_disk = overlap.versions[overlap.on_disk.index(max(overlap.on_disk))] if overlap else versions[-1]
            yield Finding(
                # Compiled parts of the other release stay in place, and are loaded by what looks for them by name.
                "error" if overlap and len({numbers(version)[:1] for version in versions}) > 1 else "warning",
                f"{name} is installed twice",
                f"{name} {listed(versions)} are both recorded in one folder. The files are mostly those of {on_disk}.",
                repair(f"reinstall {name} {on_disk} alone", Remedy(require=(f"{name}=={on_disk}",), reinstall=(name,))),
                packages=(name,),
            )


@rule("damaged-files", Layer.FILES, Role.EITHER)
def damaged_files(case: Case) -> Iterator[Finding]:
    """Files that a distribution installed are gone or cut short.

    A full disk does this, and so does uninstalling another distribution that shared them. Tests, headers and
    documentation are not counted, and a file that was only edited is just noted.
    """
    for each in case.snapshot.distributions:
        if not (damage := each.damage):
            continue
        faults = [f"{listed(damage.truncated, 3)} is truncated"] if damage.truncated else []
        if damage.missing:
            faults.append(
                f"it lacks {counted(damage.missing_count, 'file')} of its RECORD, such as {damage.missing[0]}"
            )
        if faults:
            severity: Severity = "error" if damage.loses_code else "warning"
            cause = f"{each} is incomplete: {listed(faults)}."
            yield Finding(severity, f"{each.name} has damaged files", cause, reinstalling(each), packages=(each.name,))
        elif not case.imports(each.name) and (probe := case.probe(each.name)) and probe.failed:
            cause = f"{listed(damage.modified, 3)} changed after {each} was installed, and it now fails."
            yield Finding(
                "warning",
                f"{each.name} has modified files",
                cause,
                advice(reinstalling(each).summary),
                packages=(each.name,),
            )


@rule("unreadable-metadata", Layer.FILES, Role.EITHER)
def unreadable_metadata(case: Case) -> Iterator[Finding]:
    """A distribution's METADATA or RECORD is corrupt, so neither pip nor rldoctor can tell what it needs or owns."""
    for each in case.snapshot.distributions:
        if each.unreadable:
            cause, sound = f"{file_name(each.metadata)}: {each.unreadable}.", case.packages.by_name[each.name]
            stray = repair(f"delete it: {sound} has a record of its own", Remedy(delete=(each.metadata,)))
            yield Finding(
                "warning",
                f"{each.name} has corrupt metadata",
                cause,
                reinstalling(each) if sound is each else stray,
                packages=(each.name,),
            )


@rule("pip-over-conda", Layer.FILES)
def pip_over_conda(case: Case) -> Iterator[Finding]:
    """pip replaced a package that conda installed. conda's other packages were built for the one it still lists."""
    for record in case.snapshot.conda:
        found = case.packages.by_name.get(record.distribution or "")
        if found and found.installer in ("pip", "uv") and numbers(found.version)[:2] != numbers(record.version)[:2]:
            users = [n for n in case.packages.dependents(found.name) if case.packages.by_name[n].installer == "conda"]
            risky = [name for name in users if case.packages.by_name[name].numpy_abi and not case.imports(name)]
            yield Finding(
                "warning" if risky else "info",
                f"pip replaced conda's {record.name}",
                f"conda lists {record.name} {record.version}, and the files are those of {found}."
                + (f" conda installed {listed(users)} for the old one." if users else ""),
                advice(
                    "change conda's packages with conda",
                    f"python -m pip uninstall {found.name}",
                    f"conda install --force-reinstall {record.name}={record.version}",
                ),
                packages=(found.name,),
            )
