"""Collect, then apply the rules: the path that every command shares."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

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
from rldoctor.model.snapshot import Driver, Kernel, Snapshot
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
        """Adds `[tool.rldoctor]` of the working folder's project, and checks every id."""
        text = read_text(project) if project.is_file() else ""
        tools = parse_toml(text, project).get("tool") if "rldoctor" in text else None
        settings = tools.get("rldoctor", {}) if isinstance(tools, dict) else {}
        if not isinstance(settings, dict):
            raise UsageError(f"tool.rldoctor in {project} must be a table")
        kinds = {"select": list, "ignore": list, "require-gpu": bool}
        for key, value in settings.items():
            if not isinstance(value, kinds.get(key, ())):
                raise UsageError(
                    f"[tool.rldoctor] in {project} takes the lists select and ignore, and require-gpu; check {key}"
                )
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
        snapshot, case = self.snapshot, Case(self.snapshot)
        python, driver = snapshot.interpreter, snapshot.driver
        numpy = case.packages.find("numpy")
        fields = {
            "python": {"executable": python.executable, "version": python.version, "kind": python.kind},
            "driver": {"version": driver.version, "cuda": driver.cuda_version},
            "gpus": [{"name": gpu.name, "sm": gpu.sm, "memory": gpu.memory} for gpu in driver.gpus],
            "frameworks": [
                {"name": b.framework, "version": b.version, "accelerator": b.accelerator, "cuda": b.cuda}
                for b in snapshot.builds
            ],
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
        """A report with no error does not show that the user's program works, unless that was run."""
        report = self.report()
        return (
            report
            if self.snapshot.run or not report.ok
            else replace(report, closing=report.closing + _IF_IT_STILL_FAILS)
        )

    def _closing(self) -> str:
        run, findings = self.snapshot.run, self.findings
        if run is None:
            return summary(findings, can_repair=self.snapshot.interpreter.kind != "described")
        line = shell_line(run.command)
        if run.failure:
            curable = not any(finding.stands_alone for finding in findings if finding.stops_command)
            search = shell_line(["rldoctor", "fix", "--run", line])
            ending = {"stalled": "is stuck", "unproven": "was not seen to work"}.get(run.outcome, "fails")
            return f"`{line}` {ending}." + (f" To search for a cure, run `{search}`." if curable else "")
        seen = account.what_was_seen(run) + account.what_it_would_write(run)
        latent = sum(finding.latent for finding in findings)
        others = f" It did not meet {counted(latent, 'latent fault')}." if latent else ""
        problems = any(finding.severity in ("error", "warning") for finding in findings)
        return f"`{line}` {seen}{others}" + (f" {summary(findings, can_repair=True)}" if problems else "")

    def _checklist(self, case: Case) -> dict[str, Severity | None]:
        """The frameworks that RL libraries train with come first."""

        def worst(findings: Iterable[Finding]) -> Severity | None:
            return min((f.severity for f in findings if f.severity != "info"), key=SEVERITIES.index, default=None)

        def of_layer(layer: Layer) -> Severity | None:
            return worst(f for f in self.findings if f.id in all_rules() and all_rules()[f.id].layer is layer)

        def of_package(name: str) -> Severity | None:
            everything = (each for finding in self.findings for each in (finding, *finding.symptoms))
            return worst(each for each in everything if family(name) in map(family, _at_fault(each)))

        items = {"Driver": of_layer(Layer.DRIVER)} if case.driver.gpus or of_layer(Layer.DRIVER) else {}
        for build in sorted(self.snapshot.builds, key=lambda build: build.framework not in case.packages.trainers):
            kind = f"CUDA {build.cuda}" if build.cuda else build.accelerator.upper().replace("UNKNOWN", "unknown build")
            items[f"{build} ({kind})"] = of_package(build.distribution)
        for name in ["numpy", *(name for names in case.packages.trainers.values() for name in names)]:
            if name in case.packages.by_name:
                items[case.named(name)] = of_package(name)
        if case.python.path:
            items |= {"Installed files": of_layer(Layer.FILES), "System libraries": of_layer(Layer.LOADER)}
        return items


def _at_fault(finding: Finding) -> tuple[str, ...]:
    """A failed run lists every package that might be to blame. Only the one that failed is known to be unwell."""
    rule = all_rules().get(finding.id)
    return finding.packages[:1] if rule and rule.layer is Layer.RUN else finding.packages


def describe_gpus(driver: Driver) -> str:
    if not driver.gpus:
        return "no NVIDIA GPU" if driver.nvml in ("absent", 0) else "no answer from the NVIDIA driver"
    names = [f"{gpu.name} (sm_{gpu.sm})" if gpu.sm else gpu.name for gpu in driver.gpus]
    cards = ", ".join(f"{names.count(name)} x {name}".removeprefix("1 x ") for name in dict.fromkeys(names))
    return f"{cards}, driver {driver.version or 'unknown'}"


def summary(findings: list[Finding], can_repair: bool = False) -> str:
    problems = [finding for finding in findings if finding.severity in ("error", "warning")]
    repairable = sum(finding.calls_for_repair and bool(finding.fix and finding.fix.automatic) for finding in problems)
    if not problems:
        unknown = any(finding.severity == "unknown" for finding in findings)
        return "No problems found" + (" in what could be examined." if unknown else ".")
    count = counted(len(problems), "problem")
    if can_repair and repairable:
        return f"{count}, {'all' if repairable == len(problems) > 1 else repairable} repairable: rldoctor fix --apply"
    if can_repair and any(each.calls_for_repair and each.fix and each.fix.options for each in problems):
        return f"{count}. A repair needs your decision: rldoctor fix"
    return f"{count}."


def judge(snapshot: Snapshot, criteria: Criteria) -> Diagnosis:
    case = Case(snapshot, require_gpu=criteria.require_gpu)
    findings = diagnose(case, select=criteria.select, ignore=criteria.ignore)
    if criteria.command and snapshot.run:
        findings = around_command(findings, snapshot.run)
    return Diagnosis(snapshot, findings)


def diagnose_log(pieces: Iterable[str], snapshot: Snapshot | None = None) -> list[Finding]:
    """What a log shows, most important first. With the snapshot of its environment, packages get their versions."""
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
