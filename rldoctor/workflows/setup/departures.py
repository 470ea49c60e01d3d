"""Where a set-up differs from what the project asks for."""

from dataclasses import dataclass, field

from rldoctor.model.project import Need


@dataclass
class Departures:
    """What was given up, each with its reason."""

    moved: dict[str, str] = field(default_factory=dict)
    followers: set[str] = field(default_factory=set)  # those that moved only to stay in step with another
    left_out: dict[Need, str] = field(default_factory=dict)
    unneeded: list[Need] = field(default_factory=list)  # dead pins that the program does not import
    postponed: dict[str, str] = field(default_factory=dict)  # requirements to build once the rest is installed
    notes: list[str] = field(default_factory=list)
