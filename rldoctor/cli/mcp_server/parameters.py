"""The parameters that tools share, with the descriptions that an agent reads."""

from typing import Annotated, Literal

from pydantic import Field

Python = Annotated[
    str | None,
    Field(description="An interpreter or an environment's folder. Default: the activated one, .venv, then PATH."),
]
Folder = Annotated[
    str | None, Field(description="The working folder, which other paths start from. Default: the server's.")
]
Project = Annotated[str | None, Field(description="A project's folder, to hold the environment against its needs.")]
Static = Annotated[bool, Field(description="Only read files, and import nothing. It is quicker, and finds less.")]
RequireGpu = Annotated[bool, Field(description="Make it an error to have no usable GPU.")]

Gpu = Annotated[str | None, Field(description='A card such as "RTX 4090", sm_89 or none. Default: this machine\'s.')]
Driver = Annotated[str | None, Field(description="An NVIDIA driver's version, such as 550.54.14.")]
PythonVersion = Annotated[str | None, Field(description="A Python version, such as 3.11.")]
Platform = Annotated[Literal["linux", "windows", "macos"] | None, Field(description="Default: this machine's.")]
Files = Annotated[
    list[str], Field(min_length=1, description="Requirements, project, lock, conda, Docker or compose files.")
]
Offline = Annotated[bool, Field(description="Judge from the tables alone, and do not ask the package index.")]
Packages = Annotated[list[str], Field(min_length=1, description='Such as ["torch", "stable-baselines3"].')]

Log = Annotated[str | None, Field(description="The text of an error log, a traceback or an environment report.")]
LogFile = Annotated[str | None, Field(description="The path of such a log.")]
FindingId = Annotated[str | None, Field(pattern=r"^[a-z0-9]+(-[a-z0-9]+)+$", description="The id of a finding.")]

Only = Annotated[
    list[str] | None, Field(description="Repair only the findings with these ids, even if they are warnings.")
]
Skip = Annotated[list[str] | None, Field(description="Do not repair the findings with these ids.")]
Choose = Annotated[list[str] | None, Field(description="The user's answers, from the `options` of a finding's fix.")]

Command = Annotated[
    str, Field(min_length=1, description='Such as "python train.py". It is a trial, and what it writes is thrown away.')
]
RunFor = Annotated[
    str, Field(description="How long to watch the command work, not counting its imports and compiling.")
]
AcceptRisk = Annotated[
    bool, Field(description="The user's consent to a trial on a system that can't protect every file from it.")
]
Budget = Annotated[str, Field(description="How long to search for a cure, such as 90s or 10m.")]

WithPackages = Annotated[list[str] | None, Field(description="Requirements to install, whatever the project says.")]
Without = Annotated[list[str] | None, Field(description="Names of packages to leave out.")]
AsOf = Annotated[str | None, Field(description="Take unpinned packages as of this day, such as 2021-06-30.")]

Pid = Annotated[int, Field(ge=1, description="The id of the training process, or of the `watch` that started it.")]
Duration = Annotated[str, Field(description="How long to watch, such as 10s.")]
GoalSteps = Annotated[str | None, Field(description="A number of steps, such as 10M, to give the time to.")]
