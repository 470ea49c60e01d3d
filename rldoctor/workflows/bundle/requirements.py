"""What a bundle holds besides rldoctor, taken from rldoctor's own declared needs."""

import importlib.metadata
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from rldoctor.base.text.reading import parse_toml, read_text

_DISTRIBUTION, _TRAINERS_EXTRA = "rldoctor-gpu", "atari"
_LEFT_OUT = {"uv"}  # 18 MB, and it only installs, which a node with no network cannot do
_FOR_THE_GPU_TESTS = {"pytest", "hypothesis"}


@dataclass(frozen=True)
class Needs:
    doctor: list[str]
    trainer: list[str]


def declared_needs(source: Path | None) -> Needs:
    """Read what rldoctor needs. A clone's pyproject.toml is preferred: it may be newer than the install's metadata."""
    needs = _from_project(source / "pyproject.toml") if source else _from_metadata()
    return Needs([text for text in needs.doctor if _name(text) not in _LEFT_OUT], needs.trainer)


def _from_project(path: Path) -> Needs:
    document = parse_toml(read_text(path), path)
    project = document["project"]
    test_group = document["dependency-groups"]["test"]
    for_tests = [text for text in test_group if isinstance(text, str) and _name(text) in _FOR_THE_GPU_TESTS]
    return Needs([*project["dependencies"], *for_tests], project["optional-dependencies"][_TRAINERS_EXTRA])


def _from_metadata() -> Needs:
    needs = Needs([], [])
    for text in importlib.metadata.requires(_DISTRIBUTION) or []:
        requirement, _, marker = text.partition(";")
        if "extra" not in marker:
            needs.doctor.append(text)
        elif marker.strip() == f'extra == "{_TRAINERS_EXTRA}"':
            needs.trainer.append(requirement)
    return needs


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)
