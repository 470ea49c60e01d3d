"""What rldoctor has to say, and what could be done about it."""

from dataclasses import dataclass, fields
from typing import Any, Literal

Severity = Literal["error", "warning", "info", "unknown"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "unknown", "info")  # gravest first


@dataclass(frozen=True)
class Remedy:
    """A repair as constraints. The planner works out the steps."""

    require: tuple[str, ...] = ()  # with `>=`, an installed package moves up only as far as it must
    reinstall: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    delete: tuple[str, ...] = ()  # paths in the environment that no distribution owns
    system: tuple[str, ...] = ()  # packages of the system's package manager
    conda: tuple[str, ...] = ()
    torch_variant: str | None = None  # take torch and its companions from this index of PyTorch's, such as cu126
    expose: tuple[str, ...] = ()  # folders to put on the environment's DLL search path
    option: str | None = None  # its name, where the user must choose
    variables: tuple[str, ...] = ()  # NAME=value sets one, and NAME alone unsets it
    virtual_display: bool = False  # the program is to run under xvfb-run


def merged(*remedies: Remedy) -> Remedy:
    """Return one remedy that does all that these do. The last to name one of PyTorch's indexes decides it."""
    joined: dict[str, Any] = {}
    for field in fields(Remedy):
        if field.default == ():  # a field that lists things
            items: list[str] = []
            for remedy in remedies:
                items += getattr(remedy, field.name)
            joined[field.name] = tuple(dict.fromkeys(items))
    torch_variant = None
    for remedy in remedies:
        if remedy.torch_variant:
            torch_variant = remedy.torch_variant
    needs_display = any(remedy.virtual_display for remedy in remedies)
    return Remedy(**joined, torch_variant=torch_variant, virtual_display=needs_display)


@dataclass(frozen=True)
class Fix:
    summary: str
    commands: tuple[str, ...] = ()
    remedies: tuple[Remedy, ...] = ()  # alternatives, best first

    @property
    def automatic(self) -> bool:
        return any(remedy.option is None for remedy in self.remedies)

    @property
    def options(self) -> list[str]:
        return list(dict.fromkeys(remedy.option for remedy in self.remedies if remedy.option))


@dataclass(frozen=True)
class Location:
    file: str
    line: int


@dataclass(frozen=True)
class Finding:
    severity: Severity
    title: str
    cause: str
    fix: Fix | None = None
    evidence: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()  # the distributions involved, the one that suffers first
    costs_gpu: bool = False
    id: str = ""  # a rule's findings get the rule's
    symptoms: tuple["Finding", ...] = ()
    location: Location | None = None
    suspects: tuple[str, ...] = ()  # distributions that may be at fault, though no evidence points at them
    stands_alone: bool = False  # its cause is evident, such as a full disk, so no other finding explains it
    stops_command: bool = False  # it is why the command given with --run fails
    latent: bool = False  # a fault that the command given with --run did not meet

    @property
    def calls_for_repair(self) -> bool:
        return self.severity == "error" or (self.severity == "warning" and self.costs_gpu)

    def as_json(self) -> dict[str, Any]:
        fix = None
        if self.fix:
            fix = {
                "summary": self.fix.summary,
                "commands": list(self.fix.commands),
                "automatic": self.fix.automatic,
                "options": self.fix.options,
            }
        return {
            "id": self.id,
            "severity": self.severity,
            "title": self.title,
            "cause": self.cause,
            "evidence": list(self.evidence),
            "fix": fix,
            "packages": list(self.packages),
            "symptoms": [symptom.as_json() for symptom in self.symptoms],
            "latent": self.latent,
            "location": self.location and vars(self.location),
        }


def repair(summary: str, *remedies: Remedy) -> Fix:
    """Return a fix that `rldoctor fix` can carry out. The remedies are alternatives, best first."""
    return Fix(summary, remedies=remedies)


def advice(summary: str, *commands: str) -> Fix:
    """Return a fix that is left to the user, with any commands for them to run."""
    return Fix(summary, commands)
