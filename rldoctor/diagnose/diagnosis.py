"""Collect, then apply the rules: the path that every command shares."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rldoctor.base.errors import UsageError
from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.reading import parse_toml, read_text
from rldoctor.base.text.wording import counted
from rldoctor.diagnose.rules.engine import around_command, diagnose
from rldoctor.diagnose.trial import account
from rldoctor.matrices.lookup import family
from rldoctor.model.failure import Command
from rldoctor.model.findings import SEVERITIES, Finding, Severity
from rldoctor.model.project import Project
from rldoctor.model.report import Report
from rldoctor.model.snapshot import Build, Driver, Kernel, Snapshot
from rldoctor.registry.catalogue import known_ids
from rldoctor.registry.rules import Case, Layer, all_rules

_IF_IT_STILL_FAILS = '\nIf your program fails all the same, try `rldoctor fix --run "python train.py"`.'


@dataclass(frozen=True)
class Criteria:
    """What to look for, and the user's own command and project if they gave any."""

    static: bool = False
    require_gpu: bool = False
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    command: Command | None = None
    project: Project | None = None

    def with_project_settings(self, project: Path = Path("pyproject.toml")) -> "Criteria":
        """Add `[tool.rldoctor]` of the working folder's project, and check every id."""
        settings = _read_settings(project)
        return replace(
            self,
            require_gpu=self.require_gpu or settings.get("require-gpu", False),
            select=known_ids(self.select or settings.get("select", [])),
            ignore=known_ids([*self.ignore, *settings.get("ignore", [])]),
        )


@dataclass(frozen=True)
class Diagnosis:
    snapshot: Snapshot
    findings: list[Finding]

    def report(self) -> Report:
        snapshot = self.snapshot
        case = Case(snapshot)
        python = snapshot.interpreter
        driver = snapshot.driver
        numpy = case.packages.find("numpy")
        fields = {
            "python": {"executable": python.executable, "version": python.version, "kind": python.kind},
            "driver": {"version": driver.version, "cuda": driver.cuda_version},
            "gpus": [{"name": gpu.name, "sm": gpu.sm, "memory": gpu.memory} for gpu in driver.gpus],
            "frameworks": [_build_as_json(build) for build in snapshot.builds],
            "numpy": numpy and numpy.version,
        }
        if snapshot.run:
            fields["run"] = account.as_json(snapshot.run)
        heading = [f"Python {python.version}  {python.executable}".rstrip(), describe_gpus(driver)]
        return Report(
            self.findings,
            heading,
            self._checklist(case),
            fields,
            closing=self._closing(),
            snapshot=snapshot,
        )

    def report_with_next_step(self) -> Report:
        """Make the report, and add a next step if it has no error and the user's program was not run.

        Such a report does not show that the program works.
        """
        report = self.report()
        if self.snapshot.run or not report.ok:
            return report
        return replace(report, closing=report.closing + _IF_IT_STILL_FAILS)

    def _closing(self) -> str:
        run = self.snapshot.run
        if run is None:
            return summary(self.findings, can_repair=self.snapshot.interpreter.kind != "described")
        line = shell_line(run.command)
        if run.failure:
            ending = {"stalled": "is stuck", "unproven": "was not seen to work"}.get(run.outcome, "fails")
            closing = f"`{line}` {ending}."
            curable = not any(finding.stops_command and finding.stands_alone for finding in self.findings)
            if curable:
                search = shell_line(["rldoctor", "fix", "--run", line])
                closing += f" To search for a cure, run `{search}`."
            return closing
        closing = f"`{line}` {account.what_was_seen(run)}{account.what_it_would_write(run)}"
        latent = sum(finding.latent for finding in self.findings)
        if latent:
            closing += f" It did not meet {counted(latent, 'latent fault')}."
        if any(finding.severity in ("error", "warning") for finding in self.findings):
            closing += f" {summary(self.findings, can_repair=True)}"
        return closing

    def _checklist(self, case: Case) -> dict[str, Severity | None]:
        """Give the worst severity of each part. The frameworks that RL libraries train with come first."""
        items: dict[str, Severity | None] = {}
        driver_severity = self._worst_in_layer(Layer.DRIVER)
        if case.driver.gpus or driver_severity:
            items["Driver"] = driver_severity
        for build in sorted(self.snapshot.builds, key=lambda build: build.framework not in case.packages.trainers):
            items[f"{build} ({_kind_of_build(build)})"] = self._worst_in_package(build.distribution)
        names = ["numpy"]
        for libraries in case.packages.trainers.values():
            names += libraries
        for name in names:
            if name in case.packages.by_name:
                items[case.named(name)] = self._worst_in_package(name)
        if case.python.path:
            items["Installed files"] = self._worst_in_layer(Layer.FILES)
            items["System libraries"] = self._worst_in_layer(Layer.LOADER)
        return items

    def _worst_in_layer(self, layer: Layer) -> Severity | None:
        in_layer = []
        for finding in self.findings:
            rule = all_rules().get(finding.id)
            if rule and rule.layer is layer:
                in_layer.append(finding)
        return _worst(in_layer)

    def _worst_in_package(self, name: str) -> Severity | None:
        in_package = []
        for root in self.findings:
            for finding in (root, *root.symptoms):
                if family(name) in map(family, _at_fault(finding)):
                    in_package.append(finding)
        return _worst(in_package)


def _read_settings(project: Path) -> dict[str, Any]:
    """Return the `[tool.rldoctor]` table of a pyproject.toml, after checking its keys and their types."""
    if not project.is_file():
        return {}
    text = read_text(project)
    if "rldoctor" not in text:
        return {}
    tools = parse_toml(text, project).get("tool")
    if not isinstance(tools, dict):
        return {}
    settings = tools.get("rldoctor", {})
    if not isinstance(settings, dict):
        raise UsageError(f"tool.rldoctor in {project} must be a table")
    kinds = {"select": list, "ignore": list, "require-gpu": bool}
    for key, value in settings.items():
        if not isinstance(value, kinds.get(key, ())):
            raise UsageError(
                f"[tool.rldoctor] in {project} takes the lists select and ignore, and require-gpu; check {key}"
            )
    return settings


def _build_as_json(build: Build) -> dict[str, str | None]:
    return {"name": build.framework, "version": build.version, "accelerator": build.accelerator, "cuda": build.cuda}


def _kind_of_build(build: Build) -> str:
    if build.cuda:
        return f"CUDA {build.cuda}"
    return build.accelerator.upper().replace("UNKNOWN", "unknown build")


def _worst(findings: Iterable[Finding]) -> Severity | None:
    """Return the gravest severity among the findings, or None if they are all mere information."""
    severities = [finding.severity for finding in findings if finding.severity != "info"]
    return min(severities, key=SEVERITIES.index, default=None)


def _at_fault(finding: Finding) -> tuple[str, ...]:
    """Return the packages that the finding shows to be unwell.

    A failed run lists every package that might be to blame. Only the one that failed is known to be unwell.
    """
    rule = all_rules().get(finding.id)
    if rule and rule.layer is Layer.RUN:
        return finding.packages[:1]
    return finding.packages


def describe_gpus(driver: Driver) -> str:
    if not driver.gpus:
        return "no NVIDIA GPU" if driver.nvml in ("absent", 0) else "no answer from the NVIDIA driver"
    names = [f"{gpu.name} (sm_{gpu.sm})" if gpu.sm else gpu.name for gpu in driver.gpus]
    cards = ", ".join(f"{names.count(name)} x {name}".removeprefix("1 x ") for name in dict.fromkeys(names))
    return f"{cards}, driver {driver.version or 'unknown'}"


def summary(findings: list[Finding], can_repair: bool = False) -> str:
    problems = [finding for finding in findings if finding.severity in ("error", "warning")]
    if not problems:
        if any(finding.severity == "unknown" for finding in findings):
            return "No problems found in what could be examined."
        return "No problems found."
    count = counted(len(problems), "problem")
    if not can_repair:
        return f"{count}."
    fixes = [problem.fix for problem in problems if problem.calls_for_repair and problem.fix]
    repairable = sum(fix.automatic for fix in fixes)
    if repairable:
        share = "all" if repairable == len(problems) > 1 else str(repairable)
        return f"{count}, {share} repairable: rldoctor fix --apply"
    if any(fix.options for fix in fixes):
        return f"{count}. A repair needs your decision: rldoctor fix"
    return f"{count}."


def judge(snapshot: Snapshot, criteria: Criteria) -> Diagnosis:
    case = Case(snapshot, require_gpu=criteria.require_gpu)
    findings = diagnose(case, select=criteria.select, ignore=criteria.ignore)
    if criteria.command and snapshot.run:
        findings = around_command(findings, snapshot.run)
    return Diagnosis(snapshot, findings)


def diagnose_log(pieces: Iterable[str], snapshot: Snapshot | None = None) -> list[Finding]:
    """Return what a log shows, most important first. With its environment's snapshot, packages get their versions."""
    from rldoctor.readers.failures.log_findings import read_log

    return read_log(pieces, snapshot)


def examine(
    python: str, criteria: Criteria, *, driver: Driver | None = None, kernel: Kernel | None = None
) -> Diagnosis:
    from rldoctor.diagnose.collect.snapshot import take_snapshot

    snapshot = take_snapshot(python, live=not criteria.static, driver=driver)
    snapshot.kernel = kernel
    if criteria.project:
        from rldoctor.diagnose.collect.own_project import add_project

        add_project(snapshot, criteria.project)
    if criteria.command:
        from rldoctor.diagnose.trial.running import run_trial

        snapshot.run = run_trial(criteria.command, snapshot.interpreter, snapshot.distributions)
    return judge(snapshot, criteria)
