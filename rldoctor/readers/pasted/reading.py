"""Every report in a text, joined into the facts of one machine."""

from rldoctor.matrices.lookup import family, numbers
from rldoctor.model.snapshot import FRAMEWORKS
from rldoctor.readers.pasted.cards import read_nvidia_smi
from rldoctor.readers.pasted.facts import Facts, Package, is_known_library
from rldoctor.readers.pasted.labelled import read_labelled
from rldoctor.readers.pasted.lines import report_lines
from rldoctor.readers.pasted.own_report import read_own_report
from rldoctor.readers.pasted.package_lists import read_package_lists
from rldoctor.readers.pasted.systems import read_paths


def read_report(text: str) -> Facts | None:
    """Return the facts of the machine that the text describes, or None if it describes none.

    Where two parts disagree the earlier reader's stands, since what a library said of itself outranks a listing.
    """
    lines = report_lines(text)
    whole = Facts()
    for read in (read_own_report, read_labelled, read_nvidia_smi, read_package_lists):
        for part in read(lines):
            if contradiction := _contradiction(whole, part):
                whole.contradictions.append(f"{contradiction}, so the part that gives the second was left out.")
            else:
                _add(whole, part)
    _add(whole, read_paths(text))
    whole.contradictions = list(dict.fromkeys(whole.contradictions))
    return whole if _describes_a_machine(whole) else None


def _describes_a_machine(facts: Facts) -> bool:
    """Tell whether there is enough to judge. One version alone is just a line of a log."""
    libraries = sum(map(is_known_library, facts.packages))
    of_the_machine = facts.gpus or facts.sees_gpu or facts.builds or facts.system or facts.listed
    return bool(facts.driver or facts.findings is not None or libraries > 1 or (libraries and of_the_machine))


def _contradiction(whole: Facts, part: Facts) -> str | None:
    """Say what shows that a part is about another environment. A mixture of two would have faults that neither has."""
    for name, package in part.packages.items():
        known = whole.packages.get(name)
        if known and family(name) in FRAMEWORKS and not _same_build(known, package):
            return f"It gives both {name} {known.version} and {package.version}"
    if whole.python and part.python and numbers(whole.python)[:2] != numbers(part.python)[:2]:
        return f"It gives both Python {whole.python} and {part.python}"
    if whole.driver and part.driver and numbers(whole.driver)[0] != numbers(part.driver)[0]:
        return f"It gives both driver {whole.driver} and {part.driver}"
    return None


def _same_build(first: Package, second: Package) -> bool:
    tags = {first.tag, second.tag} - {""}
    return numbers(first.version) == numbers(second.version) and len(tags) < 2


def _add(whole: Facts, part: Facts) -> None:
    if part.packages or part.driver or part.builds or part.sees_gpu or part.findings is not None:
        whole.sources += [source for source in part.sources if source not in whole.sources]
    whole.system = whole.system or part.system
    whole.platform = whole.platform or part.platform
    whole.processor = whole.processor or part.processor
    whole.python = whole.python or part.python
    whole.driver = whole.driver or part.driver
    whole.driver_cuda = whole.driver_cuda or part.driver_cuda
    if part.gpus and not any(gpu.sm for gpu in whole.gpus):
        whole.gpus = part.gpus
    if whole.findings is None:
        whole.findings = part.findings
    whole.torch_did_not_import |= part.torch_did_not_import
    whole.listed |= part.listed
    whole.builds = part.builds | whole.builds
    whole.sees_gpu = part.sees_gpu | whole.sees_gpu
    whole.variables = part.variables | whole.variables
    _add_packages(whole, part)


def _add_packages(whole: Facts, part: Facts) -> None:
    for name, package in part.packages.items():
        known = whole.packages.setdefault(name, package)
        if _same_build(known, package):  # each may know something that the other does not
            if not known.tag and not known.conda_build:
                whole.packages[name] = package
        elif is_known_library(name):
            whole.contradictions.append(
                f"It gives both {name} {known.version} and {package.version}; the first was used."
            )
