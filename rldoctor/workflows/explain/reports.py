"""Judging the machine that a pasted report describes, and saying how far that judgement goes."""

from collections.abc import Iterator
from dataclasses import replace

from rldoctor.base.text.wording import listed
from rldoctor.diagnose.diagnosis import Criteria, judge
from rldoctor.matrices.lookup import family
from rldoctor.model.findings import SEVERITIES, Finding, advice
from rldoctor.model.snapshot import FRAMEWORKS, Build, Snapshot
from rldoctor.readers.pasted.facts import Facts
from rldoctor.registry.rules import Case

_FULL_REPORT = "rldoctor check --format markdown"
_RIVAL_TENSORFLOWS = ("tensorflow", "tensorflow-cpu", "tensorflow-gpu")


def judge_report(facts: Facts, snapshot: Snapshot) -> list[Finding]:
    """Find the faults in a report. rldoctor's own comes from a real examination, so its findings stand as they are."""
    if facts.findings is not None:
        return facts.findings
    findings = list(_rival_builds(facts))
    for finding in judge(snapshot, Criteria()).findings:
        findings.append(_past_conda(_as_installed(finding, snapshot), facts))
    findings += _not_imported(facts)
    for build in snapshot.builds:
        if any(finding.costs_gpu and build.distribution in finding.packages for finding in findings):
            continue
        no_gpu = _without_gpu(build, facts, snapshot)
        if no_gpu:
            # It replaces what the rules left unknown about the same packages.
            findings = [other for other in findings if other.severity != "unknown" or other.packages != no_gpu.packages]
            findings.append(no_gpu)
    return sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity))


def _as_installed(finding: Finding, snapshot: Snapshot) -> Finding:
    """Soften a conflict to a warning unless its package is a framework or trains with one.

    A pin is asked for, but an installed package may lie unused, as the old gym often does beside gymnasium.
    """
    if finding.id != "incompatible-versions" or finding.severity != "error":
        return finding
    in_use = [*FRAMEWORKS, "jaxlib"]
    for trainers in Case(snapshot).packages.trainers.values():
        in_use += trainers
    if family(finding.packages[0]) in in_use:
        return finding
    return replace(finding, severity="warning")


def _past_conda(finding: Finding, facts: Facts) -> Finding:
    """Make the fix for conda's CPU build begin by removing it.

    pip takes that build for the release that it was asked for, and then installs nothing.
    """
    if finding.id != "cpu-only-build":
        return finding
    package = facts.packages.get(finding.packages[0])
    if not finding.fix or not package or package.conda_build is None:
        return finding
    summary = f"remove conda's build with `conda remove`, and then {finding.fix.summary}"
    return replace(finding, fix=replace(finding.fix, summary=summary))


def _rival_builds(facts: Facts) -> Iterator[Finding]:
    rivals = [name for name in _RIVAL_TENSORFLOWS if name in facts.listed and not facts.packages[name].conda_build]
    if len(rivals) > 1:
        releases = [f"{name} {facts.packages[name].version}" for name in rivals]
        yield Finding(
            "warning",
            f"{listed(rivals)} overwrite each other",
            f"{listed(releases)} install the same files. Whichever "
            "came last is in use, and the report does not show which that was.",
            advice("uninstall them all, then install the one that you want"),
            packages=tuple(rivals),
            id="overlapping-distributions",
        )


def _not_imported(facts: Facts) -> Iterator[Finding]:
    if facts.torch_did_not_import and "torch" in facts.packages and "torch" not in facts.sees_gpu:
        yield Finding(
            "warning",
            "torch is listed, but did not import",
            f"The report lists torch {facts.packages['torch'].version}, and collect_env could not import it. Either "
            "the import fails, or the list is that of another Python.",
            advice("see what the import says on that machine", 'python -c "import torch"'),
            packages=("torch",),
            id="listed-but-not-imported",
        )


def _without_gpu(build: Build, facts: Facts, snapshot: Snapshot) -> Finding | None:
    """Tell of a framework that has no GPU, where no rule could say why."""
    said_so = facts.sees_gpu.get(build.framework) is False
    if facts.platform == "darwin" or not (said_so or build.accelerator == "cpu"):
        return None
    cards = snapshot.driver.gpus
    if cards:
        return Finding(
            Case(snapshot).gpu_loss(build),
            f"{build.framework} does not see the GPU",
            f"The report shows the {cards[0].name}, and says that {build} found no GPU. {_suspects(build, facts)}",
            advice("find the cause on that machine", "rldoctor check --require-gpu"),
            packages=(build.distribution,),
            costs_gpu=True,
            id="gpu-not-seen",
        )
    if build.accelerator == "cpu":
        cause = f"{build} is a CPU-only build. If the machine has an NVIDIA card, that is why it is not used."
        fix = advice("if it has one, this names the build for it", f"rldoctor recommend {build.framework}")
    else:
        cause = f"{build} found no GPU, and the report shows no NVIDIA driver. Either there is no card, or its driver "
        cause += "is missing or not running."
        fix = advice("if the machine has a card, find the cause there", "rldoctor check --require-gpu")
    title = f"{build.framework} runs on the CPU, and the report shows no GPU"
    return Finding("unknown", title, cause, fix, packages=(build.distribution,), id="gpu-not-seen")


def _suspects(build: Build, facts: Facts) -> str:
    settings = [f"{name}={value}" for name, value in facts.variables.items() if value in ("", "-1", "cpu")]
    if settings:
        return f"{listed(settings)} keeps it off the GPU."
    if build.accelerator == "cuda":
        return "It is a CUDA build, so suspect CUDA_VISIBLE_DEVICES, a driver that needs a reboot, or a stray libcuda."
    if build.framework == "jax":
        return "Most often its CUDA plugin is not installed, or can't load its libraries."
    return "Most often it is a CPU-only build."


def limits(facts: Facts, snapshot: Snapshot) -> Finding:
    """Say what could not be judged, so that silence is never taken for health."""
    if facts.findings is not None:
        cause = "These findings are the report's own, and the environment was not examined again."
        return Finding("unknown", "The report was taken at its word", cause, id="report-incomplete")
    cards = snapshot.driver.gpus
    stated = {
        "the operating system": facts.platform,
        "Python's version": facts.python,
        "the NVIDIA driver": facts.driver or facts.platform == "darwin",
        "the GPU's model": (cards and all(gpu.sm for gpu in cards)) or facts.platform == "darwin",
        "the framework's version": snapshot.builds,
    }
    unsaid = [subject for subject, value in stated.items() if not value]
    sentences = []
    if unsaid:
        sentences.append(f"It leaves out {listed(unsaid)}.")
    sentences += facts.contradictions[:3]
    sentences.append("Missing packages, damaged files and the libraries that really load can't be told from a report.")
    fix = advice("for a full report, run this on that machine", _FULL_REPORT)
    return Finding("unknown", "The report does not show everything", " ".join(sentences), fix, id="report-incomplete")
