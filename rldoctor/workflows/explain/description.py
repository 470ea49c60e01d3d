"""What was read from a pasted report, for people and for the JSON document."""

from rldoctor.base.text.wording import counted, listed
from rldoctor.diagnose.diagnosis import describe_gpus
from rldoctor.model.snapshot import Build, Snapshot
from rldoctor.readers.pasted.facts import Facts, is_known_library


def heading(facts: Facts, snapshot: Snapshot) -> list[str]:
    libraries = _libraries(facts, snapshot)
    what_was_read = f"Read {listed(facts.sources)}"
    if libraries:
        what_was_read += f", with {counted(len(facts.packages), 'package')}"
    machine = []
    if facts.python:
        machine.append(f"Python {facts.python}")
    if facts.system:
        machine.append(facts.system)
    lines = [what_was_read, ", ".join(machine)]
    if snapshot.driver.gpus:
        lines.append(describe_gpus(snapshot.driver))
    lines.append(listed(libraries, 10))
    return [line for line in lines if line]


def _libraries(facts: Facts, snapshot: Snapshot) -> list[str]:
    """Name the frameworks' builds, and then the other known libraries, each with its version."""
    builds = {build.distribution: _named(build) for build in snapshot.builds}
    libraries = list(builds.values())
    for name, package in facts.packages.items():
        if is_known_library(name) and name not in builds:
            libraries.append(f"{name} {package.version}")
    return libraries


def _named(build: Build) -> str:
    if build.accelerator == "unknown":
        return str(build)
    if build.cuda:
        return f"{build} ({build.accelerator.upper()} {build.cuda})"
    return f"{build} ({build.accelerator.upper()})"


def as_json(facts: Facts, snapshot: Snapshot) -> dict[str, object]:
    """Return the facts for the JSON document. What the report does not state is null."""
    return {
        "sources": facts.sources,
        "system": facts.system,
        "platform": facts.platform,
        "python": facts.python,
        "driver": {"version": facts.driver, "cuda": facts.driver_cuda},
        "gpus": [{"name": gpu.name, "sm": gpu.sm} for gpu in facts.gpus],
        "frameworks": [
            {
                "name": build.framework,
                "version": build.version,
                "accelerator": build.accelerator,
                "cuda": build.cuda,
                "sees_gpu": facts.sees_gpu.get(build.framework),
            }
            for build in snapshot.builds
        ],
        "packages": {name: package.version for name, package in facts.packages.items()},
    }
