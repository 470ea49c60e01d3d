"""What was read from a pasted report, for people and for the JSON document."""

from rldoctor.base.text.wording import counted, listed
from rldoctor.diagnose.diagnosis import describe_gpus
from rldoctor.model.snapshot import Build, Snapshot
from rldoctor.readers.pasted.facts import Facts, is_known_library


def heading(facts: Facts, snapshot: Snapshot) -> list[str]:
    machine = [facts.python and f"Python {facts.python}", facts.system]
    builds = {build.distribution: _named(build) for build in snapshot.builds}
    others = [f"{name} {each.version}" for name, each in facts.packages.items() if is_known_library(name)]
    libraries = [*builds.values(), *(each for each in others if each.split()[0] not in builds)]
    lines = [
        f"Read {listed(facts.sources)}" + (f", with {counted(len(facts.packages), 'package')}" if libraries else ""),
        ", ".join(filter(None, machine)),
        describe_gpus(snapshot.driver) if snapshot.driver.gpus else "",
        listed(libraries, 10),
    ]
    return [line for line in lines if line]


def _named(build: Build) -> str:
    if build.accelerator == "unknown":
        return str(build)
    return (
        f"{build} ({build.accelerator.upper()} {build.cuda})"
        if build.cuda
        else f"{build} ({build.accelerator.upper()})"
    )


def as_json(facts: Facts, snapshot: Snapshot) -> dict[str, object]:
    """What the report does not state is null."""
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
