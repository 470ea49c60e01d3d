"""A finding's remedy as the commands that a person could type."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rldoctor.base.system.processes import shell_line
from rldoctor.model.findings import Finding, Remedy
from rldoctor.model.requirements import is_valid_name, normalised, parsed
from rldoctor.model.snapshot import Snapshot
from rldoctor.model.torch_indexes import public_torch_index

_TORCH_VARIANT = re.compile(r"\+(cpu|cu\d+|rocm[\d.]+|xpu)$")


def with_commands(finding: Finding, snapshot: Snapshot) -> Finding:
    fix = finding.fix
    if not fix or fix.commands or not fix.automatic:
        return finding
    remedy = next(remedy for remedy in fix.remedies if remedy.option is None)
    return replace(finding, fix=replace(fix, commands=tuple(remedy_lines(remedy, snapshot))))


def remedy_lines(remedy: Remedy, snapshot: Snapshot) -> list[str]:
    """Each names the examined environment, so that it does its job from any shell."""
    from rldoctor.installers.conda import Conda  # a healthy environment's check never gets here
    from rldoctor.installers.pip import Pip
    from rldoctor.installers.system import System

    python, manager = snapshot.interpreter, snapshot.host.package_manager
    installed = {each.name: each for each in reversed(snapshot.distributions)}
    required = {normalised(each.name) for each in map(parsed, remedy.require) if each}
    again = [
        installed[name] for name in remedy.reinstall if is_valid_name(name) and name in installed.keys() - required
    ]
    records = {record.distribution: f"{record.name}=={record.version}" for record in snapshot.conda}
    by_conda = [each for each in again if each.name in records and each.installer not in ("pip", "uv")]
    variant = remedy.torch_variant or next(filter(None, (torch_variant(e.name, e.version) for e in again)), None)
    pip = Pip(
        python.executable if python.path else "python",
        has_pip="pip" in installed or not python.path,
        remove=list(filter(is_valid_name, remedy.remove)),
        exact=[f"{each.name}=={each.version}" for each in again if each not in by_conda],
        install=remedy.require,
        index=public_torch_index(variant) if variant else None,
    )
    return [
        *(System(manager, remedy.system).lines() if manager else []),
        *deletion_lines(remedy.delete, windows=python.windows),
        *pip.lines(windows=python.windows),
        *Conda(snapshot, [*remedy.conda, *(records[each.name] for each in by_conda)]).lines(windows=python.windows),
        *variable_lines(remedy.variables, windows=python.windows),
    ]


def variable_lines(settings: Sequence[str], *, windows: bool = False) -> list[str]:
    lines = []
    for setting in settings:
        name, equals, value = setting.partition("=")
        if windows:
            lines.append(f'$env:{name} = "{value}"')  # PowerShell unsets a variable that is made empty
        else:
            lines.append(f"export {name}={shell_line([value])}" if equals else f"unset {name}")
    return lines


def deletion_lines(paths: Sequence[str], *, windows: bool = False) -> list[str]:
    if windows:
        return [shell_line(["Remove-Item", "-Recurse", path], windows=True) for path in paths]
    return [shell_line(["rm", "-rf", "--", *paths])] if paths else []


def torch_variant(name: str, version: str) -> str | None:
    """Give cu126 for a build such as torch 2.6.0+cu126, which is only on PyTorch's own index."""
    tag = _TORCH_VARIANT.search(version)
    return tag[1] if tag and name.startswith("torch") else None
