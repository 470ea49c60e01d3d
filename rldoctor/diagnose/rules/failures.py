"""What went wrong when the user's command was run, or the libraries were imported and used."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.wording import last_line, listed
from rldoctor.diagnose.rules.binary_interfaces import newer
from rldoctor.matrices import lookup
from rldoctor.matrices.tables import RemovedName
from rldoctor.model.failure import Failure
from rldoctor.model.findings import Finding, Fix, Remedy, advice, repair
from rldoctor.model.requirements import allows, covers
from rldoctor.model.snapshot import FRAMEWORKS
from rldoctor.readers.failures import narrative
from rldoctor.readers.failures.incidents import Incident, find_incidents
from rldoctor.readers.failures.providers import find_providers
from rldoctor.readers.failures.python_version import wanted_python
from rldoctor.registry.rules import Case, Layer, Role, rule

_UNPICKLES = re.compile(r"\b(\w*pickle|dill|joblib|torch)\.loads?\(|[uU]npickler\b.*\.load\(")


def _user(incident: Incident) -> str | None:
    """The distribution whose line failed, which need not be the one that was imported. None for the user's code."""
    return incident.blame.calling_package or (incident.probe.distribution if incident.probe else None)


def _about(incident: Incident, finding: Finding) -> Finding:
    """Complete a finding with what every failure has: its output, and whether it is the command's."""
    packages = tuple(dict.fromkeys([*finding.packages, *incident.involved]))
    return replace(finding, evidence=incident.evidence, packages=packages, stops_command=incident.probe is None)


def _removed(incident: Incident, case: Case) -> RemovedName | None:
    absence = incident.blame.absence
    row = lookup.removed_name(absence.dotted) if absence and absence.importable else None
    if not row:
        return None
    owner = case.packages.find(row.package)
    version = case.python.version if row.package == "python" else owner and owner.version
    if not version:
        return row if row.package == "setuptools" else None  # from Python 3.12 a venv starts without it
    restored = row.restored_in and covers(f">={row.restored_in}", version)
    return row if allows(f">={row.removed_in}", version) and not restored else None


@rule("removed-name", Layer.VERSIONS, Role.EITHER)
def removed_name(case: Case) -> Iterator[Finding]:
    """Code uses a name that a later numpy, scipy, jax, setuptools or Python removed, and sets no upper bound."""
    for incident in find_incidents(case.snapshot):
        if row := _removed(incident, case):
            user, owner, caller = _user(incident), case.packages.find(row.package), incident.blame.caller
            state = f"{owner} is installed" if owner else "it is not installed"
            if row.package == "python":
                state = f"this is Python {case.python.minor}"
            subject = case.named(user) if user else f"Your code ({narrative.place(caller)})" if caller else "Your code"
            cause = f"{subject} uses {row.name}. {row.package} {row.removed_in} removed it, and {state}."
            if row.replacement and not user:
                cause += f" The modern spelling: {row.replacement.rstrip('.')}."
            title = f"{user or 'your code'} needs {row.name}, which is gone"
            involved = tuple(filter(None, [user, row.package]))
            yield _about(incident, Finding("error", title, cause, _bring_back(row, user, case), packages=involved))


def _bring_back(row: RemovedName, user: str | None, case: Case) -> Fix:
    lagging = case.packages.by_name.get(user or "")
    forward = [Remedy(require=(newer(lagging, row.package),))] if lagging else []
    move_on = f"upgrade {user}" if lagging else "change that line"
    if row.package == "python":
        shim = [Remedy(require=("setuptools",))] if row.name.startswith("distutils") else []
        return repair(
            f"{'install setuptools' if shim else move_on}, or use Python before {row.removed_in}", *shim, *forward
        )
    owner = case.packages.find(row.package)
    back = f"{owner.name if owner else row.package}<{row.removed_in}"
    if row.package in ("tensorflow", "torch"):  # the user's own code may not run on the older release
        return repair(f"install {back}, or {move_on}", Remedy(require=(back,), option=back))
    if row.package == "jax" and forward:  # much else is in step with it, so the package that lags moves first
        return repair(f"{move_on}, or install {back}", *forward, Remedy(require=(back,)))
    return repair(f"install {back}, or {move_on}", Remedy(require=(back,)), *forward)


def _absent_module(incident: Incident, case: Case) -> str | None:
    return None if _removed(incident, case) else incident.blame.absent_module


@rule("undeclared-import", Layer.RUN, Role.EITHER)
def undeclared_import(case: Case) -> Iterator[Finding]:
    """Code imports a module that nothing installed: it belongs to an extra, or is not among the requirements."""
    for incident in find_incidents(case.snapshot):
        module, user, probe = _absent_module(incident, case), _user(incident), incident.probe
        if not module or (probe and probe.stage != "import") or (not probe and _is_python_2(incident)):
            continue
        providers = find_providers(incident.blame, case.packages)
        cause = f"{incident.action} fails: {case.named(user) if user else 'your code'} needs {module}"
        if providers:
            cause += f", and {providers[0].evidence}."
            remedies = (Remedy(require=(each.requirement,)) for each in providers)
            fix = repair(f"install {providers[0].requirement.partition('==')[0]}", *remedies)
        else:
            cause += (
                ", and does not declare it." if user else ". It may be a part of your project that is not on the path."
            )
            whose = f"{user}'s" if user else "the project's"
            fix = advice(
                f"see {whose} own instructions for {module}; a package of that name on an index may be unrelated"
            )
        title = f"{user or 'your code'} imports {module}, which is not installed"
        involved = tuple(filter(None, [user, lookup.distribution_of(module) or module]))
        yield _about(
            incident, Finding("warning" if probe and not probe.known else "error", title, cause, fix, packages=involved)
        )


@rule("probe-incomplete", Layer.RUN)
def probe_incomplete(case: Case) -> Iterator[Finding]:
    """rldoctor could not finish its own trial of a library, so the library is not known to work or to fail."""
    for incident in find_incidents(case.snapshot):
        if incident.probe and incident.probe.stage != "import" and (module := _absent_module(incident, case)):
            title = f"{case.named(incident.probe.distribution)} imports, and was not tried further"
            cause = f"The small job that rldoctor gives it needs {module}, which your own program may do without."
            yield Finding("unknown", title, cause)
    for probe in case.snapshot.probes:
        if probe.starved:
            cause = "It ran out of time while the machine was too busy to run it."
            yield Finding(
                "unknown", f"{case.named(probe.distribution)} was not examined", cause, advice("check again later")
            )
    if left_out := case.snapshot.unprobed:
        cause = f"There is a limit on how many unfamiliar libraries are imported. Left out: {listed(left_out, 40)}."
        fix = advice("let your own program be the judge", 'rldoctor check --run "python YOUR_SCRIPT.py"')
        yield Finding("unknown", "Some libraries were not imported", cause, fix, packages=tuple(left_out))


def _unexplained(case: Case) -> Iterator[Incident]:
    """The failures that none of the rules above is about."""
    incidents = find_incidents(case.snapshot)
    for incident in incidents:
        is_python_2 = not incident.probe and _is_python_2(incident)
        if not _removed(incident, case) and (is_python_2 or not incident.blame.absent_module):
            yield incident


@rule("program-failed", Layer.RUN, Role.EITHER)
def program_failed(case: Case) -> Iterator[Finding]:
    """The command given with --run failed. Its traceback says which package called which, and what was missing."""
    for incident in _unexplained(case):
        if incident.probe:
            continue
        blame = incident.blame
        frames_tell_all = bool(blame.absence and blame.callee)
        known = _recognised(incident.failure, case, specific=frames_tell_all)
        # "X raises Y" is no cause, so it gives way to one that is known.
        title = known.title if known and not frames_tell_all else narrative.headline(blame)
        sentences = [
            f"{incident.action} fails: {blame.failure.summary.rstrip('.')}.",
            narrative.account(blame, case.named),
        ]
        if others := [
            name for name in blame.failure.libraries_in_use if name not in (blame.callee, blame.calling_package)
        ]:
            sentences.append(f"The program also uses {listed(map(case.named, others))}.")
        sentences.append(known.cause if known else "")
        if blame.absence and any(_UNPICKLES.search(frame.code) for frame in blame.failure.frames):
            title = "a file was pickled under other releases"
            sentences.append("It was loading a pickled file, which names classes as they were when it was saved.")
        if _is_python_2(incident):
            title = "the code is written for Python 2"
        finding = Finding("error", title, " ".join(filter(None, sentences)), _cure_for_program(incident, known))
        alone = blame.is_circumstance or blame.is_plain_bug or _is_python_2(incident)
        finding = replace(finding, suspects=_suspects(incident, case), stands_alone=alone)
        yield _about(incident, finding)


def _is_python_2(incident: Incident) -> bool:
    return not incident.blame.calling_package and wanted_python(incident.failure) == "2"


def _cure_for_program(incident: Incident, known: Finding | None) -> Fix | None:
    if _is_python_2(incident):
        return advice("convert it from Python 2, with 2to3 from Python 3.12 or earlier; no package would help")
    if known and known.fix:
        return known.fix
    if incident.blame.in_users_code and (wanted := wanted_python(incident.failure)):
        return advice(f"correct that line, or use a Python {wanted} than this one if it was written for that")
    if incident.blame.is_plain_bug:
        return advice("correct that line; no change of packages would help")
    if incident.blame.is_circumstance:
        return advice("put that right on the machine; no change of packages would help")
    search = shell_line(["rldoctor", "fix", "--run", shell_line(incident.failure.command)])
    if incident.blame.in_users_code:
        return advice("look at that line; if it used to work, search for the releases that it was written for", search)
    return advice("search for the releases that work together", search)


@rule("import-failed", Layer.RUN, Role.EITHER)
def import_failed(case: Case) -> Iterator[Finding]:
    """A library raised, crashed or hung when it was imported and given a small job. The finding carries its output."""
    for incident in _unexplained(case):
        if not (probe := incident.probe):
            continue
        known = _recognised(incident.failure, case)
        lead = known or _recognised(incident.failure, case, guess=True)
        verb = {"raised": "fails", "crashed": "crashes", "hung": "hangs"}[probe.outcome]
        failing = next(iter(incident.failure.distributions), probe.distribution)
        inside = f" in {case.named(failing)}" if failing != probe.distribution else ""
        sentences = [
            f"{incident.action} {verb}{inside}: {probe.error.splitlines()[0][:300]}",
            _stands_on(failing, case),
        ]
        finding = Finding(
            "error" if probe.known or known else "warning",
            f"{case.named(probe.distribution)} {verb}" + (f": {known.title}" if known else ""),
            " ".join(filter(None, [*sentences, known.cause if known else ""])),
            _cure_for_library(incident, lead, case),
            costs_gpu=probe.stage == "use" and "cuda" in probe.output.lower(),
            suspects=_suspects(incident, case),
            stands_alone=incident.blame.is_circumstance,
        )
        yield _about(incident, finding)


def _stands_on(distribution: str, case: Case) -> str:
    needed = (case.packages.find(need.name) for need in case.packages.needs.get(distribution, []))
    engines = [str(each) for each in needed if each and case.packages.library(each)]
    return f"(It runs on {listed(engines)}.)" if engines else ""


def _cure_for_library(incident: Incident, known: Finding | None, case: Case) -> Fix | None:
    """An upgrade is offered only on evidence: the library asks a package under it for something that is not there."""
    blame, told = incident.blame, known.fix if known else None
    lagging = case.packages.by_name[incident.involved[0]]
    drifted = blame.absence and blame.callee and blame.callee != lagging.name
    if (told and told.remedies) or not drifted or lookup.family(lagging.name) in (*FRAMEWORKS, "numpy"):
        return told
    summary = f"upgrade {lagging.name}, which may be older than {case.named(blame.callee or '')}"
    return repair(f"{summary}. {told.summary}" if told else summary, Remedy(require=(newer(lagging, ""),)))


def _suspects(incident: Incident, case: Case) -> tuple[str, ...]:
    """A crash or an error from compiled code leaves no frame of its own, so any dependency may be at fault."""
    if len(incident.failure.distributions) > 1 or not incident.involved:
        return ()
    return tuple(sorted(case.packages.closure(incident.involved[0])))


def _recognised(failure: Failure, case: Case, *, guess: bool = False, specific: bool = False) -> Finding | None:
    """With `specific`, a signature that knows only the form of the error counts only if it has a remedy."""
    from rldoctor.readers.failures.recognition import (
        recognise,
        with_remedies,
    )  # a healthy run need not load the signatures

    matches = (match for match in recognise(failure) if match.signature.guess == guess)
    telling = (match for match in matches if not (specific and match.signature.generic) or match.signature.remedies)
    return next((with_remedies(match, case.snapshot) for match in telling), None)


@rule("numbers-wrong", Layer.RUN, Role.SYMPTOM)
def numbers_wrong(case: Case) -> Iterator[Finding]:
    """A library computed with no error, and its result is wrong. `bench` and `train` check against a reference too."""
    for probe in case.snapshot.probes:
        if not probe.wrong_numbers:
            continue
        if probe.gpu:
            device = f"the GPU ({case.gpus[0].name})" if case.gpus else "the GPU"
            fix = advice("suspect a mismatched CUDA library, the driver or a faulty card; try another card if you can")
        else:
            device, fix = "the CPU", advice(f"install {probe.distribution} again, with the libraries that it needs")
        yield Finding(
            "error",
            f"{case.named(probe.distribution)} computes wrong numbers on {device}",
            f"It raised no error, but {probe.error}. Training there would end normally and learn nothing.",
            fix,
            packages=(probe.distribution,),
            costs_gpu=bool(probe.gpu),
        )


@rule("gpu-not-used", Layer.RUN, Role.SYMPTOM)
def gpu_not_used(case: Case) -> Iterator[Finding]:
    """A CUDA build ran, and chose the CPU although the driver offers a GPU."""
    for build in case.cuda_builds:
        probe = case.probe(build.distribution)
        if probe and probe.gpu is False and not probe.failed:
            known = _recognised(Failure(output=probe.output), case)
            said = known.cause if known else last_line(probe.output)
            yield Finding(
                case.gpu_loss(build),
                f"{build.framework} does not use the GPU",
                f"{build} is a CUDA build, and ran on the CPU. {said}".strip(),
                known.fix if known else None,
                tuple(probe.output.strip().splitlines()[-8:]),
                (build.distribution,),
                costs_gpu=True,
            )
