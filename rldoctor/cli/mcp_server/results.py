"""What the tools return: the commands' JSON reports, with types. Fields that a report adds later pass through."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class _Open(BaseModel):
    model_config = ConfigDict(extra="allow")


class Fix(_Open):
    summary: str
    commands: list[str]
    automatic: bool = Field(description="Whether rldoctor can make this repair itself.")
    options: list[str] = Field(default=[], description="Answers for `choose`, where the user must decide.")


class Location(_Open):
    file: str
    line: int


class Finding(_Open):
    id: str
    severity: Literal["error", "warning", "info", "unknown"]
    title: str
    cause: str
    evidence: list[str]
    fix: Fix | None
    packages: list[str] = []
    location: Location | None = None
    symptoms: list["Finding"] = Field(default=[], description="Findings that follow from this one.")


class Report(_Open):
    ok: bool = Field(description="False if there is an error finding, or a repair failed.")
    findings: list[Finding] = Field(description="The root cause comes first.")


class Interpreter(_Open):
    executable: str
    version: str
    kind: str


class Gpu(_Open):
    name: str
    sm: int | None = Field(description="The compute capability: 7.5 is 75.")


class Framework(_Open):
    name: str
    version: str
    accelerator: str | None
    cuda: str | None


class Run(_Open):
    works: bool
    outcome: Literal["finished", "training", "running", "unproven", "stalled", "failed"]
    steps: int | None = Field(description="The environment steps that were counted.")
    updates: int | None
    device: str | None
    writes: list[str] = Field(description="Paths that it would have changed. Those changes were thrown away.")


class Diagnosis(Report):
    python: Interpreter | None = Field(default=None, description="The interpreter that was examined.")
    gpus: list[Gpu] = []
    frameworks: list[Framework] = []
    run: Run | None = Field(default=None, description="What the trial of the command showed.")


class PlanStep(_Open):
    action: str
    name: str | None
    before: str | None
    after: str | None
    reason: str | None


class Repair(Diagnosis):
    applied: bool = Field(default=False, description="Whether the environment was changed.")
    plan: list[PlanStep] = []
    download_bytes: int | None = None
    repaired: list[str] = Field(default=[], description="The ids of the findings that were cured.")


class Undoing(Report):
    undone: bool = False


class Recommendation(Report):
    packages: list[str] = Field(default=[], description="Releases that work together.")
    command: str | None = None
    requirements: str | None = None
    dockerfile: str | None = None


class SlowLine(Location):
    share: float


class Profile(_Open):
    steps: int | None
    steps_per_second: float | None
    shares: dict[str, float] = Field(description="The parts of the time, which add up to 1.")
    bottleneck: str
    lines: list[SlowLine] = Field(description="The user's own slowest lines.")


class Watching(Report):
    state: str = Field(description="How the GPU was used.")
    profile: Profile | None = None
    seconds_to_goal: float | None = None
