"""The schema of a log signature, and the loader of `signatures/*.toml`. docs/architecture.md explains each field."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


@dataclass(frozen=True)
class Candidate:
    cause: str
    tell: str
    finding: str | None = None  # the rule of `check` that would confirm it


@dataclass(frozen=True)
class SignatureRemedy:
    """A cure that `fix` can carry out. Its words are templates over the signature's named groups."""

    require: list[str] = field(default_factory=list)
    system_files: list[str] = field(default_factory=list)  # as in system-packages.csv, which names their packages
    swap: list[str] = field(default_factory=list)  # an installed distribution, and the one to take its place
    variable: str = ""  # NAME=value, where it applies only with that setting


@dataclass(frozen=True)
class Signature:
    id: str
    severity: Literal["error", "warning", "info"]
    anchors: list[str]
    title: str
    cause: str
    cure: str
    source: str
    example: str
    pattern: str | None = None
    context: list[str] = field(default_factory=list)
    unless: list[str] = field(default_factory=list)
    lookup: Literal["system-package", "removed-name", "cuda-error", "nvml-error", "module"] | None = None
    wrong_cure: str = ""
    commands: list[str] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)  # the distributions at fault
    remedies: list[SignatureRemedy] = field(default_factory=list)  # alternatives, best first
    # What a search tries, best first. Each has NAME=value or NAME (to unset) words, or is "xvfb-run".
    settings: list[str] = field(default_factory=list)
    python: Literal["older", "newer"] | None = None  # where another Python is the cure
    about_machine: bool = False  # no release of any package bears on it
    generic: bool = False
    guess: bool = False
    same_as_rule: bool = False
    supersedes: list[str] = field(default_factory=list)


def own_signature_files() -> list[Path]:
    return sorted(Path(__file__).with_name("signatures").glob("*.toml"))


def read_signatures(file: Path) -> list[Signature]:
    rows = tomllib.loads(file.read_text(encoding="utf-8"))["signature"]
    for row in rows:
        row["candidates"] = [Candidate(**each) for each in row.get("candidates", [])]
        row["remedies"] = [SignatureRemedy(**each) for each in row.get("remedies", [])]
    return [Signature(**row) for row in rows]
