"""Lists of packages: pip's list, freeze and show, conda's list and export, and the two that collect_env prints."""

import re
from dataclasses import dataclass
from itertools import groupby, pairwise

from rldoctor.model.requirements import normalised
from rldoctor.readers.pasted.facts import VERSION, Facts, Package, is_exact, is_known_library

_NAME = r"(?P<name>[A-Za-z_][\w.-]{0,80})"
_ANY_VERSION = r"(?P<version>\d[\w.+!-]{0,80})"
_BUILD = r"(?P<build>(?=[a-z]*[\d_])[\w.]{1,60}|mkl|main|cuda|cpu|openblas|<pip>)"
_ROWS = [
    ("pip freeze", re.compile(rf"{_NAME} ?== ?{_ANY_VERSION}")),
    ("pip freeze", re.compile(rf"{_NAME} @ \S+/[\w.]+-(?P<version>\d[\w.+%]*)-[\w.-]+\.whl\S*")),
    ("pip freeze", re.compile(rf"{_NAME} @ \S+|-e \S+")),
    ("conda list", re.compile(rf"{_NAME}={_ANY_VERSION}={_BUILD}")),
    ("conda list", re.compile(rf"{_NAME} {_ANY_VERSION} {_BUILD}(?: (?P<channel>[\w:/.<>-]+))?")),
    ("pip list", re.compile(rf"{_NAME} \(?{_ANY_VERSION}\)?(?:(?: \d+)? (?:/|[A-Za-z]:\\).*)?")),
]
_COLLECT_ENV_TAG = re.compile(r"\[(pip3?|conda)\] ")
_CONDA_NAMES = {"pytorch": "torch"}
_CONDA_METAPACKAGES = ("tensorflow-gpu", "tensorflow-cpu", "pytorch-gpu", "pytorch-cpu")  # they hold no files
_INSTALLED_BY_PIP = ("pypi_0", "<pip>", "dev_0")
_FEWEST_PINS_OF_A_LISTING = 20  # fewer are more likely picked by hand, or a requirements file


@dataclass(frozen=True)
class _Row:
    source: str
    name: str
    package: Package | None  # None where the row gives no version
    from_collect_env: bool


def read_package_lists(lines: list[str]) -> list[Facts]:
    """Return the facts of each run of rows that names a library we know. pip's lists come before conda's."""
    lists = []
    for kind, rows in groupby(map(_row, lines), key=_kind_of_list):
        if kind:
            lists.append(_facts_of([row for row in rows if row]))
    lists.append(_pip_show(lines))
    relevant = [facts for facts in lists if facts.python or any(map(_matters, facts.packages))]
    return sorted(relevant, key=lambda facts: facts.sources == ["conda list"])


def _kind_of_list(row: _Row | None) -> tuple[str, bool] | None:
    """Return what the rows of one list have in common, or None for a line that is not a row."""
    if not row:
        return None
    return row.source, row.from_collect_env


def _matters(name: str) -> bool:
    return is_known_library(name) or name.startswith(("nvidia-", "jax-"))


def _row(line: str) -> _Row | None:
    tag = _COLLECT_ENV_TAG.match(line)
    if tag:
        line = line[tag.end() :]
    cells = " ".join(line.replace("|", " ").split())  # a Markdown table has bars
    for source, pattern in _ROWS:
        if found := pattern.fullmatch(cells):
            name, package = _named_package(found.groupdict(""))
            return _Row(source, name, package, from_collect_env=bool(tag))
    return None


def _named_package(parts: dict[str, str]) -> tuple[str, Package | None]:
    """Return the name and the package that a row's cells give."""
    name = normalised(parts["name"])
    version = parts.get("version", "").replace("%2B", "+")
    build = parts.get("build")
    if build is None or build in _INSTALLED_BY_PIP:
        package = Package(version) if version else None
        return name, package
    name_on_pypi = _CONDA_NAMES.get(name, name)
    if name in _CONDA_METAPACKAGES:
        return name_on_pypi, None
    return name_on_pypi, Package(version, build, parts.get("channel", ""))


def _facts_of(rows: list[_Row]) -> Facts:
    source = rows[0].source
    from_collect_env = rows[0].from_collect_env
    facts = Facts(["PyTorch's collect_env" if from_collect_env else source])
    # A later row wins: uv prints what it removed first, and conda lists pip's torch after the pytorch that it replaced.
    for row in rows:
        if not row.package:
            continue
        if row.name == "python":
            release = row.package.release
            facts.python = release if re.fullmatch(r"[23](\.\d+){1,2}", release) else None
        elif is_exact(row.package.version) or not is_known_library(row.name):
            facts.packages[_CONDA_NAMES.get(row.name, row.name)] = row.package
    facts.python = facts.python or _python_of_builds(facts)
    fewest_rows = _FEWEST_PINS_OF_A_LISTING if source == "pip freeze" else 2
    if not from_collect_env and len(rows) >= fewest_rows:
        facts.listed = set(facts.packages)
    return facts


def _python_of_builds(facts: Facts) -> str | None:
    """Return the one Python that conda's builds are named for, as in py37h7f8727e_0 and py3.7_cpu_0."""
    builds = " ".join(package.conda_build or "" for package in facts.packages.values())
    minors = set(re.findall(r"py3\.?(\d{1,2})(?=h|_|\b)", builds))
    return f"3.{minors.pop()}" if len(minors) == 1 else None


def _pip_show(lines: list[str]) -> Facts:
    facts = Facts(["pip show"])
    for line, next_line in pairwise(lines):
        found = re.fullmatch(rf"Name: {_NAME} Version: ({VERSION})", f"{line} {next_line}")
        if found:
            facts.packages[normalised(found[1])] = Package(found[2])
    return facts
