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
    """Predict each cell's result. The index is asked about those that name a package which the tables lack."""
    asked: dict[object, Resolution] = {}
    results = []
    for cell in cells:
        question = (tuple(cell.pins), cell.machine.python, cell.machine.platform)
        if not offline and question not in asked and not all(releases.releases(pin.name) for pin in cell.pins):
            asked[question] = SpecResolver(cell.machine, cell.machine.python, say).resolve(Spec(cell.pins))
            failure = asked[question].failure
            if failure and failure.id == "index-unreachable":
                raise UsageError(f"the package index could not be asked ({failure.cause}); --offline does without it")
        results.append(_expected(cell, asked.get(question)))
    return results


def _expected(cell: Cell, resolution: Resolution | None) -> Result:
    if resolution and not resolution.failure:
        spec = Spec(resolution.pins, complete=True)
    else:
        spec = Spec(cell.pins)
    predicted = predict(spec, cell.machine, cell.machine.python)
    findings = vet_forecast(predicted, Criteria(), spec)
    if resolution and resolution.failure:
        findings.append(resolution.failure)
    for finding in findings:
        if finding.severity == "error":
            return cell.result("failed", finding.cause, findings)
    for finding in findings:
        rests_on_a_guess = finding.severity == "warning" and set(finding.packages) & predicted.guessed
        if finding.severity == "unknown" or rests_on_a_guess:
            return cell.result("unknown", finding.cause, findings)
    if not spec.complete:
        distributions = predicted.snapshot.distributions
        known = {dist.name for dist in distributions if dist.version and releases.releases(dist.name)}
        for pin in cell.pins:
            if pin.name not in known:
                return cell.result("unknown", f"{pin} is not in the tables", findings)
    return cell.result("passed", "", findings)
