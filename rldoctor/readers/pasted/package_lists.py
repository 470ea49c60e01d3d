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
    runs = groupby(map(_row, lines), key=lambda row: row and (row.source, row.from_collect_env))
    lists = [_facts_of([row for row in rows if row]) for kind, rows in runs if kind]
    relevant = [each for each in [*lists, _pip_show(lines)] if each.python or any(map(_matters, each.packages))]
    return sorted(relevant, key=lambda facts: facts.sources == ["conda list"])


def _matters(name: str) -> bool:
    return is_known_library(name) or name.startswith(("nvidia-", "jax-"))


def _row(line: str) -> _Row | None:
    tag = _COLLECT_ENV_TAG.match(line)
    cells = " ".join(line[tag.end() if tag else 0 :].replace("|", " ").split())  # a Markdown table has bars
    for source, pattern in _ROWS:
        if found := pattern.fullmatch(cells):
            parts = found.groupdict("")
            name, version = normalised(parts["name"]), parts.get("version", "").replace("%2B", "+")
            build = parts.get("build")
            if build is None or build in _INSTALLED_BY_PIP:
                return _Row(source, name, Package(version) if version else None, bool(tag))
            package = None if name in _CONDA_METAPACKAGES else Package(version, build, parts.get("channel", ""))
            return _Row(source, _CONDA_NAMES.get(name, name), package, bool(tag))
    return None


def _facts_of(rows: list[_Row]) -> Facts:
    source, from_collect_env = rows[0].source, rows[0].from_collect_env
    facts = Facts(["PyTorch's collect_env" if from_collect_env else source])
    # A later row wins: uv prints what it removed first, and conda lists pip's torch after the pytorch that it replaced.
    for row in rows:
        if row.package and row.name == "python":
            facts.python = row.package.release if re.fullmatch(r"[23](\.\d+){1,2}", row.package.release) else None
        elif row.package and (is_exact(row.package.version) or not is_known_library(row.name)):
            facts.packages[_CONDA_NAMES.get(row.name, row.name)] = row.package
    facts.python = facts.python or _python_of_builds(facts)
    if not from_collect_env and len(rows) >= (_FEWEST_PINS_OF_A_LISTING if source == "pip freeze" else 2):
        facts.listed = set(facts.packages)
    return facts


def _python_of_builds(facts: Facts) -> str | None:
    """conda names a build for its Python, as in py37h7f8727e_0 and py3.7_cpu_0."""
    builds = " ".join(package.conda_build or "" for package in facts.packages.values())
    minors = set(re.findall(r"py3\.?(\d{1,2})(?=h|_|\b)", builds))
    return f"3.{minors.pop()}" if len(minors) == 1 else None


def _pip_show(lines: list[str]) -> Facts:
    pairs = (re.fullmatch(rf"Name: {_NAME} Version: ({VERSION})", " ".join(pair)) for pair in pairwise(lines))
    return Facts(["pip show"], packages={normalised(found[1]): Package(found[2]) for found in pairs if found})
