"""A finding's remedy as the commands that a person could type."""

import re
from collections.abc import Sequence
from dataclasses import replace

from rldoctor.base.system.processes import shell_line
from rldoctor.model.findings import Finding, Remedy
from rldoctor.model.requirements import is_valid_name, normalised, parsed
from rldoctor.model.snapshot import Distribution, Snapshot
from rldoctor.model.torch_indexes import public_torch_index

_TORCH_VARIANT = re.compile(r"\+(cpu|cu\d+|rocm[\d.]+|xpu)$")


def with_commands(finding: Finding, snapshot: Snapshot) -> Finding:
    fix = finding.fix
    if not fix or fix.commands or not fix.automatic:
        return finding
    remedy = next(remedy for remedy in fix.remedies if remedy.option is None)
    return replace(finding, fix=replace(fix, commands=tuple(remedy_lines(remedy, snapshot))))


def remedy_lines(remedy: Remedy, snapshot: Snapshot) -> list[str]:
    """Give the remedy as commands. Each names the examined environment, so that it does its job from any shell."""
    from rldoctor.installers.conda import Conda  # a healthy environment's check never gets here
    from rldoctor.installers.pip import Pip
    from rldoctor.installers.system import System

    python = snapshot.interpreter
    manager = snapshot.host.package_manager
    installed = {dist.name: dist for dist in reversed(snapshot.distributions)}
    again = _to_reinstall(remedy, installed)
    records = {record.distribution: f"{record.name}=={record.version}" for record in snapshot.conda}
    conda_specs = list(remedy.conda)
    exact = []
    for dist in again:
        if dist.name in records and dist.installer not in ("pip", "uv"):
            conda_specs.append(records[dist.name])
        else:
            exact.append(f"{dist.name}=={dist.version}")
    variant = remedy.torch_variant or _first_torch_variant(again)
    pip = Pip(
        python.executable if python.path else "python",
        has_pip="pip" in installed or not python.path,
        remove=list(filter(is_valid_name, remedy.remove)),
        exact=exact,
        install=remedy.require,
        index=public_torch_index(variant) if variant else None,
    )
    lines = []
    if manager:
        lines += System(manager, remedy.system).lines()
    lines += deletion_lines(remedy.delete, windows=python.windows)
    lines += pip.lines(windows=python.windows)
    lines += Conda(snapshot, conda_specs).lines(windows=python.windows)
    lines += variable_lines(remedy.variables, windows=python.windows)
    return lines


def _to_reinstall(remedy: Remedy, installed: dict[str, Distribution]) -> list[Distribution]:
    """List the installed distributions that the remedy reinstalls, less those that it also requires."""
    required = set()
    for text in remedy.require:
        requirement = parsed(text)
        if requirement:
            required.add(normalised(requirement.name))
    again = []
    for name in remedy.reinstall:
        if is_valid_name(name) and name in installed and name not in required:
            again.append(installed[name])
    return again


def _first_torch_variant(distributions: list[Distribution]) -> str | None:
    for dist in distributions:
        variant = torch_variant(dist.name, dist.version)
        if variant:
            return variant
    return None


def variable_lines(settings: Sequence[str], *, windows: bool = False) -> list[str]:
    lines = []
    for setting in settings:
        name, equals, value = setting.partition("=")
        if windows:
            quoted = value.replace("'", "''")
            lines.append(f"$env:{name} = '{quoted}'")  # PowerShell unsets a variable that is made empty
        elif equals:
            lines.append(f"export {name}={shell_line([value])}")
        else:
            lines.append(f"unset {name}")
    return lines


def deletion_lines(paths: Sequence[str], *, windows: bool = False) -> list[str]:
    if not paths:
        return []
    if windows:
        return [shell_line(["Remove-Item", "-Recurse", path], windows=True) for path in paths]
    return [shell_line(["rm", "-rf", "--", *paths])]


def torch_variant(name: str, version: str) -> str | None:
    """Give cu126 for a build such as torch 2.6.0+cu126, which is only on PyTorch's own index."""
    tag = _TORCH_VARIANT.search(version)
    if tag and name.startswith("torch"):
        return tag[1]
    return None
