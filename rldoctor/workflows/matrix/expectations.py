"""What can be expected of each cell of a matrix without installing it."""

from collections.abc import Callable

from rldoctor.base.errors import UsageError
from rldoctor.diagnose.diagnosis import Criteria
from rldoctor.diagnose.preinstall import releases
from rldoctor.diagnose.preinstall.prediction import predict
from rldoctor.diagnose.preinstall.resolution import Resolution, SpecResolver
from rldoctor.diagnose.preinstall.vetting import vet_forecast
from rldoctor.readers.specs.model import Spec
from rldoctor.workflows.matrix.cells import Cell, Result


def expect(cells: list[Cell], *, offline: bool = False, say: Callable[[str], None] = lambda text: None) -> list[Result]:
    """The index is asked about the cells that name a package which the tables lack."""
    asked: dict[object, Resolution] = {}
    results = []
    for cell in cells:
        question = (tuple(cell.pins), cell.machine.python, cell.machine.platform)
        if not offline and question not in asked and not all(releases.releases(pin.name) for pin in cell.pins):
            asked[question] = SpecResolver(cell.machine, cell.machine.python, say).resolve(Spec(cell.pins))
            if (failure := asked[question].failure) and failure.id == "index-unreachable":
                raise UsageError(f"the package index could not be asked ({failure.cause}); --offline does without it")
        results.append(_expected(cell, asked.get(question)))
    return results


def _expected(cell: Cell, resolution: Resolution | None) -> Result:
    spec = Spec(resolution.pins, complete=True) if resolution and not resolution.failure else Spec(cell.pins)
    predicted = predict(spec, cell.machine, cell.machine.python)
    findings = vet_forecast(predicted, Criteria(), spec)
    if resolution and resolution.failure:
        findings.append(resolution.failure)
    if error := next((each for each in findings if each.severity == "error"), None):
        return cell.result("failed", error.cause, findings)
    doubts = [
        each.cause
        for each in findings
        if each.severity == "unknown" or (each.severity == "warning" and set(each.packages) & predicted.guessed)
    ]
    known = {each.name for each in predicted.snapshot.distributions if each.version and releases.releases(each.name)}
    doubts += [f"{pin} is not in the tables" for pin in cell.pins if pin.name not in known and not spec.complete]
    return cell.result("unknown", doubts[0], findings) if doubts else cell.result("passed", "", findings)
