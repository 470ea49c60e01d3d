"""Hold the rows that come from wheels against the real wheels: python scripts/recheck_tables.py [PACKAGE...]

It prints each row that is wrong or could not be checked, and exits with 1 if any is wrong. With no package named it
downloads some 100 GB, and needs Pythons from 3.6 on. Rows that cite a page are left to their readers.
"""

import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from rldoctor.base import probes
from rldoctor.diagnose.collect.snapshot import take_snapshot
from rldoctor.installers.pythons import PythonSupply
from rldoctor.installers.resolver import EVERY_PACKAGE, Dates, Query, Target, look_up
from rldoctor.installers.uv import run_uv
from rldoctor.installers.uv_errors import ConflictError
from rldoctor.matrices.lookup import numbers
from rldoctor.matrices.tables import CudaFile, Module, RemovedName, TorchBuild, table
from rldoctor.model.pythons import every_python
from rldoctor.model.requirements import parsed
from rldoctor.readers.interpreter import describe, find_python

Verdict = tuple[Literal["right", "wrong", "unchecked"], str]
PYTHONS = PythonSupply(print)


def is_chosen(package: str, source: str) -> bool:
    return source.startswith(("wheel contents", "PyPI metadata")) and package in (sys.argv[1:] or [package])


@contextmanager
def installed(requirement: str, *, alone: bool = True, lowest: bool = False) -> Iterator[str | None]:
    """Give a Python that has a wheel of it, with what it needed on its own day, or None if there is no such wheel."""
    pick: Literal["lowest", "highest"] = "lowest" if lowest else "highest"
    query = Query([requirement], wheels_only=[EVERY_PACKAGE], with_dependencies=False, pick=pick)
    choices = []
    for minor in sorted(every_python(), key=numbers):
        try:
            choices += [(release, minor) for release in look_up(query, Target(version=f"{minor}.12"))]
        except ConflictError:
            continue
    choices.sort(key=lambda choice: numbers(choice[0].version), reverse=not lowest)
    minors = [minor for release, minor in choices if release.version == choices[0][0].version]
    python = next(PYTHONS.each(minors), None)
    if python is None:
        yield None
        return
    release = choices[0][0]
    with tempfile.TemporaryDirectory() as folder:
        run_uv(["venv", "--no-project", f"--python={python.executable}", folder])
        options = ["--no-deps"] if alone else Dates(release.day, {release.name: None}).options
        run_uv(["pip", "install", f"--python={folder}", *options, f"{release.name}=={release.version}"])
        yield find_python(folder)


def check_modules() -> Iterator[Verdict]:
    for row in table(Module):
        if not is_chosen(row.distribution, row.source):
            continue
        with installed(row.distribution) as python:
            if python is None:
                yield "unchecked", f"{row.distribution} has no wheel"
                continue
            path = Path(describe(python).site[0], *row.module.split("."))
            is_there = path.is_dir() or any(path.parent.glob(f"{path.name}.*"))
            yield "right" if is_there else "wrong", f"{row.distribution} provides {row.module}"


def check_removed_names() -> Iterator[Verdict]:
    """Each name must be in the last release before its removal, and gone from the first one after."""
    names = defaultdict(list)
    for row in table(RemovedName):
        if is_chosen(row.package, row.source):
            names[row.package, row.removed_in].append(row.name)
    for (package, version), removed in names.items():
        with (
            installed(f"{package}<{version}", alone=False) as before,
            installed(f"{package}>={version}", alone=False, lowest=True) as after,
        ):
            for name in removed:
                claim = f"{package} {version} removed {name}"
                top = name.partition(".")[0]
                if not (before and after and has_name(before, top) and has_name(after, top)):
                    yield "unchecked", f"{claim}, but one of the two releases has no wheel that imports"
                else:
                    yield "right" if has_name(before, name) and not has_name(after, name) else "wrong", claim


def has_name(python: str, name: str) -> bool:
    return subprocess.run([python, probes.script("names"), name], capture_output=True, check=False).returncode == 0


def check_cuda_libraries() -> Iterator[Verdict]:
    for row in table(CudaFile):
        wheel = parsed(row.wheel) if row.wheel else None
        if not wheel or not is_chosen(wheel.name, row.source):
            continue
        with installed(row.wheel) as python:
            if python is None:
                yield "unchecked", f"{row.wheel} has no wheel"
            else:
                is_there = any(Path(describe(python).site[0]).rglob(row.linux_file))
                yield "right" if is_there else "wrong", f"{row.wheel} has {row.linux_file}"


def check_torch_builds() -> Iterator[Verdict]:
    for row in table(TorchBuild):
        if not row.on_pypi or not is_chosen("torch", row.source):
            continue
        with installed(f"torch=={row.release}") as python:
            build = take_snapshot(python, live=False).build_of("torch") if python else None
            if build is None:
                yield "unchecked", f"torch {row.release} has no wheel that could be read"
            else:
                claim = f"torch {row.release} has kernels for {' '.join(row.kernels)}"
                yield "right" if set(build.kernels) == set(row.kernels) else "wrong", claim


def main() -> None:
    counts = Counter[str]()
    for check in (check_modules, check_removed_names, check_cuda_libraries, check_torch_builds):
        for verdict, claim in check():
            counts[verdict] += 1
            if verdict != "right":
                print(f"{verdict}: {claim}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "no row is about those packages")
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()
