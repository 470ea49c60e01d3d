"""The plan with its releases chosen, before anything large is fetched and before any package's code has run."""

from collections.abc import Callable
from dataclasses import replace

from rldoctor.base.text.wording import counted, listed
from rldoctor.installers.download_size import download_bytes
from rldoctor.installers.resolver import Target
from rldoctor.installers.uv_errors import UvError
from rldoctor.model.findings import Finding
from rldoctor.model.report import Report
from rldoctor.model.snapshot import Build
from rldoctor.workflows.setup import description
from rldoctor.workflows.setup.cards import as_installed, fit_to_machine
from rldoctor.workflows.setup.errors import SetupError, finding_for
from rldoctor.workflows.setup.negotiation import Negotiator
from rldoctor.workflows.setup.plan import Plan
from rldoctor.workflows.setup.releases import choose_releases


def preview(plan: Plan, shown: Report, say: Callable[[str], None]) -> Report:
    """Add the Python, the frameworks' builds, the departures and the download's size to the plan's report."""
    negotiator = Negotiator(plan, None, say)
    try:
        solution = fit_to_machine(choose_releases(plan, negotiator), plan, negotiator)
    except (SetupError, UvError) as error:
        return replace(shown, findings=[finding_for(error, plan.steering), *shown.findings])
    case = as_installed(solution, plan.machine)
    made = negotiator.departures
    pins = [f"{name}=={version}" for name, version in solution.lock.versions.items()]
    size = download_bytes(pins, Target(version=case.python.version), solution.requirements.sources)

    findings = list(description.gaps(made, None, "warning"))
    findings += description.departures(plan, case.packages, case.python.version, made)
    if made.postponed:
        cause = f"What {listed(made.postponed, 12)} needs shows only once it is fetched and built, and may change this."
        findings.append(Finding("unknown", "Some packages are not in the plan yet", cause, id="built-from-source"))
    download = "a download of unknown size" if size is None else f"at most {size / 1e6:,.0f} MB to download"
    builds = [_named(build) for build in case.snapshot.builds]
    heading = [*shown.heading, "; ".join([*builds, f"{counted(len(pins), 'package')}, {download}"])]
    heading[1] = description.python_and_card(solution.python.minor, plan)
    fields = {
        "python": {"version": solution.python.minor},
        "packages": solution.lock.versions,
        "frameworks": builds,
        "download_bytes": size,
    }
    return replace(shown, findings=[*findings, *shown.findings], heading=heading, fields=shown.fields | fields)


def _named(build: Build) -> str:
    if build.cuda:
        return f"{build} for CUDA {build.cuda}"
    if build.accelerator == "cpu":
        return f"{build} for the CPU"
    return str(build)
