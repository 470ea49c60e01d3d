"""What went wrong when the user's command was run, or the libraries were imported and used."""

import re
from collections.abc import Iterator

from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.wording import last_line, listed
from rldoctor.diagnose.rules.absences import about_incident, absent_module_behind, is_python_2, removal_behind
from rldoctor.diagnose.rules.binary_interfaces import newer
from rldoctor.matrices import lookup
from rldoctor.model.failure import Failure
from rldoctor.model.findings import Finding, Fix, Remedy, advice, repair
from rldoctor.model.snapshot import FRAMEWORKS, Probe
from rldoctor.readers.failures import narrative
from rldoctor.readers.failures.incidents import Incident, find_incidents
from rldoctor.readers.failures.providers import optional_providers
from rldoctor.readers.failures.python_version import wanted_python
from rldoctor.registry.rules import Case, Layer, Role, rule

# A line that loads a pickle, such as `pickle.loads(`, `torch.load(` or `Unpickler(file).load(`.
_UNPICKLES = re.compile(r"\b(\w*pickle|dill|joblib|torch)\.loads?\(|[uU]npickler\b.*\.load\(")


@rule("probe-incomplete", Layer.RUN)
def probe_incomplete(case: Case) -> Iterator[Finding]:
    """rldoctor could not finish its own trial of a library, so the library is not known to work or to fail."""
    for incident in find_incidents(case.snapshot):
        if not incident.probe or incident.probe.stage == "import":
            continue
        module = absent_module_behind(incident, case)
        if module:
            title = f"{case.named(incident.probe.distribution)} imports, and was not tried further"
            cause = f"The small job that rldoctor gives it needs {module}, which your own program may do without."
            yield Finding("unknown", title, cause)
    for probe in case.snapshot.probes:
        if probe.starved:
            cause = "It ran out of time while the machine was too busy to run it."
            yield Finding(
                "unknown", f"{case.named(probe.distribution)} was not examined", cause, advice("check again later")
            )
    left_out = case.snapshot.unprobed
    if left_out:
        cause = f"There is a limit on how many unfamiliar libraries are imported. Left out: {listed(left_out, 40)}."
        fix = advice("let your own program be the judge", 'rldoctor check --run "python YOUR_SCRIPT.py"')
        yield Finding("unknown", "Some libraries were not imported", cause, fix, packages=tuple(left_out))


def _unexplained(case: Case) -> Iterator[Incident]:
    """Yield the failures that none of the rules above is about."""
    for incident in find_incidents(case.snapshot):
        needs_python_2 = not incident.probe and is_python_2(incident)
        if not removal_behind(incident, case) and (needs_python_2 or not incident.blame.absent_module):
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
        if is_python_2(incident):
            title = "the code is written for Python 2"
        elif _was_unpickling(incident):
            title = "a file was pickled under other releases"
        elif known and not frames_tell_all:  # "X raises Y" is no cause, so it gives way to one that is known
            title = known.title
        else:
            title = narrative.headline(blame)
        finding = Finding(
            "error",
            title,
            _cause_for_program(incident, known, case),
            _cure_for_program(incident, known),
            suspects=_suspects(incident, case),
            stands_alone=blame.is_circumstance or blame.is_plain_bug or is_python_2(incident),
        )
        yield about_incident(incident, finding)


def _cause_for_program(incident: Incident, known: Finding | None, case: Case) -> str:
    blame = incident.blame
    sentences = [
        f"{incident.action} fails: {blame.failure.summary.rstrip('.')}.",
        narrative.account(blame, case.named),
    ]
    if blame.failure.last_words:
        sentences.append(f"Just before, it printed: {blame.failure.last_words.rstrip('.')}.")
    others = [name for name in blame.failure.libraries_in_use if name not in (blame.callee, blame.calling_package)]
    if others:
        sentences.append(f"The program also uses {listed(map(case.named, others))}.")
    if known:
        sentences.append(known.cause)
    if case.snapshot.run and not blame.absence:
        missed = optional_providers(case.snapshot.run.missed_imports, blame.failure, case.packages)
        if missed:
            sentences.append(f"Before that, it looked for the optional {listed(missed)}, and did without.")
    if _was_unpickling(incident):
        sentences.append("It was loading a pickled file, which names classes as they were when it was saved.")
    return _paragraph(sentences)


def _paragraph(sentences: list[str]) -> str:
    """Join the sentences that are not empty."""
    return " ".join(sentence for sentence in sentences if sentence)


def _was_unpickling(incident: Incident) -> bool:
    """Tell whether a name was missing while a pickled file was being loaded."""
    if not incident.blame.absence:
        return False
    return any(_UNPICKLES.search(frame.code) for frame in incident.failure.frames)


def _cure_for_program(incident: Incident, known: Finding | None) -> Fix | None:
    if is_python_2(incident):
        return advice("convert it from Python 2, with 2to3 from Python 3.12 or earlier; no package would help")
    if known and known.fix:
        return known.fix
    if incident.blame.in_users_code:
        wanted = wanted_python(incident.failure)
        if wanted:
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
        if incident.probe:
            yield about_incident(incident, _library_failure(incident, incident.probe, case))


def _library_failure(incident: Incident, probe: Probe, case: Case) -> Finding:
    known = _recognised(incident.failure, case)
    known_or_guessed = known or _recognised(incident.failure, case, guess=True)
    verb = {"raised": "fails", "crashed": "crashes", "hung": "hangs"}[probe.outcome]
    in_traceback = incident.failure.distributions
    failing = in_traceback[0] if in_traceback else probe.distribution
    inside = f" in {case.named(failing)}" if failing != probe.distribution else ""
    title = f"{case.named(probe.distribution)} {verb}"
    first_line = probe.error.partition("\n")[0]
    sentences = [
        f"{incident.action} {verb}{inside}: {first_line[:300]}",
        _stands_on(failing, case),
    ]
    if known:
        title += f": {known.title}"
        sentences.append(known.cause)
    return Finding(
        "error" if probe.known or known else "warning",
        title,
        _paragraph(sentences),
        _cure_for_library(incident, known_or_guessed, case),
        costs_gpu=probe.stage == "use" and "cuda" in probe.output.lower(),
        suspects=_suspects(incident, case),
        stands_alone=incident.blame.is_circumstance,
    )


def _stands_on(distribution: str, case: Case) -> str:
    """Return a sentence that names the known libraries that a distribution requires, or "" if there are none."""
    engines = []
    for need in case.packages.needs.get(distribution, []):
        found = case.packages.find(need.name)
        if found and case.packages.library(found):
            engines.append(str(found))
    if not engines:
        return ""
    return f"(It runs on {listed(engines)}.)"


def _cure_for_library(incident: Incident, known: Finding | None, case: Case) -> Fix | None:
    """Return the known cure, or offer an upgrade of the library.

    An upgrade is offered only on evidence: the library asks a package under it for something that is not there.
    """
    blame = incident.blame
    known_fix = known.fix if known else None
    lagging = case.packages.by_name[incident.involved[0]]
    drifted = blame.absence and blame.callee and blame.callee != lagging.name
    if known_fix and known_fix.remedies:
        return known_fix
    if not drifted or lookup.family(lagging.name) in (*FRAMEWORKS, "numpy"):
        return known_fix
    summary = f"upgrade {lagging.name}, which may be older than {case.named(blame.callee or '')}"
    if known_fix:
        summary += f". {known_fix.summary}"
    return repair(summary, Remedy(require=(newer(lagging, ""),)))


def _suspects(incident: Incident, case: Case) -> tuple[str, ...]:
    """Return the failing package with all its dependencies, if the traceback names no second package.

    A crash or an error from compiled code leaves no frame of its own, so any dependency may be at fault.
    """
    if len(incident.failure.distributions) > 1 or not incident.involved:
        return ()
    return tuple(sorted(case.packages.closure(incident.involved[0])))


def _recognised(failure: Failure, case: Case, *, guess: bool = False, specific: bool = False) -> Finding | None:
    """Return the finding of the first signature that matches the failure. With `guess`, only guesses are tried.

    With `specific`, a signature that knows only the form of the error counts only if it has a remedy.
    """
    # A healthy run need not load the signatures.
    from rldoctor.readers.failures.recognition import recognise, with_remedies

    for match in recognise(failure):
        if match.signature.guess != guess:
            continue
        if specific and match.signature.generic and not match.signature.remedies:
            continue
        return with_remedies(match, case.snapshot)
    return None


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
            device = "the CPU"
            fix = advice(f"install {probe.distribution} again, with the libraries that it needs")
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
