"""`matrix run`: a real environment for each cell."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from rldoctor.base.errors import UsageError
from rldoctor.base.system import processes
from rldoctor.base.system.folders import cache_folder
from rldoctor.base.text.reading import peek
from rldoctor.base.text.wording import last_line
from rldoctor.base.text.writing import write_text
from rldoctor.diagnose.diagnosis import Criteria, examine
from rldoctor.diagnose.preinstall.releases import releases
from rldoctor.diagnose.trial.activation import activated
from rldoctor.diagnose.trial.running import run_trial
from rldoctor.installers.pythons import installed
from rldoctor.installers.uv import Sources, run_uv
from rldoctor.installers.uv_errors import BuildError, ConflictError, UvError
from rldoctor.model.failure import Command, Run
from rldoctor.readers.interpreter import find_python
from rldoctor.workflows.matrix.cells import Cell, Result

_LEAST_FREE_BYTES = 1e9


@dataclass(frozen=True)
class Runner:
    test: tuple[str, ...] = ()
    bench: bool = False
    static: bool = False
    resume: bool = False
    keep: bool = False
    timeout: float = 1800.0
    say: Callable[[str], None] = lambda text: None

    def run_all(self, cells: list[Cell], jobs: int) -> list[Result]:
        (cache_folder() / "matrix").mkdir(parents=True, exist_ok=True)
        return processes.in_parallel(self._remembered, cells, jobs)

    def _remembered(self, cell: Cell) -> Result:
        """Run a cell and record its result. With `resume`, a result that is on record is used instead."""
        key = repr([os.getcwd(), cell.id, cell.machine, self.test, self.bench, self.static])
        record = cache_folder() / "matrix" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
        try:
            result = Result(**json.loads(peek(record) if self.resume else ""))
        except (ValueError, TypeError):
            result = self._run(cell)
            if result.status != "skipped" and not processes.were_interrupted():  # then it has not failed
                write_text(record, json.dumps(asdict(result)))
        self.say(f"{result.status}: {cell.name}")
        return result

    def _run(self, cell: Cell) -> Result:
        if cell.machine.platform != sys.platform:
            return cell.result("skipped", f"It is for {cell.machine.platform}, and this machine is {sys.platform}.")
        if shutil.disk_usage(cache_folder()).free < _LEAST_FREE_BYTES:
            return cell.result("skipped", "The disk is full.")
        folder = tempfile.mkdtemp(prefix=f"{cell.id}-", dir=cache_folder() / "matrix")
        try:
            return self._build(cell, folder) or self._judge(cell, find_python(folder))
        except UsageError as error:
            return cell.result("skipped", str(error))
        finally:
            if self.keep:
                self.say(f"kept {folder}")
            else:
                shutil.rmtree(folder, ignore_errors=True)

    def _build(self, cell: Cell, folder: str) -> Result | None:
        """Make the cell's environment in the folder. Return a result only if that went wrong."""
        version = cell.values.get("python", cell.machine.python)
        found = installed(version)
        python = found.executable if found else version  # uv fetches one that it is told only by its version
        try:
            run_uv(["venv", "--no-project", f"--python={python}", folder])
        except UvError as error:
            return cell.result("skipped", f"Python {cell.machine.python} is not available: {error.reason}")
        if not cell.pins:
            return None
        arguments = _install_arguments(cell)
        try:
            run_uv(
                ["pip", "install", f"--python={find_python(folder)}", *arguments],
                sources=Sources(torch_variant=cell.variant),
            )
        except UvError as error:
            ours = isinstance(error, ConflictError | BuildError)
            return cell.result("failed" if ours else "skipped", f"It could not be installed: {error.reason}")
        return None

    def _judge(self, cell: Cell, python: str) -> Result:
        """Examine and test the environment. A described card can run nothing here, so the builds' files judge it."""
        described = cell.machine.driver.visible == ["described"] or "gpu" in cell.values
        driver = cell.machine.driver if described else None
        diagnosis = examine(python, Criteria(static=self.static or described), driver=driver)
        snapshot = diagnosis.snapshot
        findings = [finding for finding in diagnosis.findings if finding.id != "foreign-pip"]
        for finding in findings:
            if finding.severity == "error":
                return cell.result("failed", finding.cause, findings)
        if self.bench:
            command = [sys.executable, "-m", "rldoctor", "bench", f"--python={python}", "--steps=200"]
            done = processes.run(command, timeout=self.timeout, env=activated(snapshot.interpreter))
            if not done.ok:
                said = last_line(done.stdout) or last_line(done.stderr)
                return cell.result("failed", f"The bench {done.ending}: {said}", findings)
        if self.test:
            test = Command(self.test, self.timeout, patience=0)
            try:
                run = run_trial(test, snapshot.interpreter, snapshot.distributions)
            except UsageError as error:
                return cell.result("failed", f"The test command could not be run: {error}", findings)
            if run.outcome != "finished":
                return cell.result("failed", f"The test command {_how_it_ended(run)}", findings)
        return cell.result("passed", findings=findings)


def _install_arguments(cell: Cell) -> list[str]:
    """Return the options and the requirements with which uv installs a cell's pins."""
    options = []
    requirements = []
    for pin in cell.pins:
        # A compiled package is not built from source: that takes long, and says nothing of the release's wheels.
        rows = releases(pin.name)
        if rows and "source" not in rows[0].linux:
            options.append(f"--only-binary={pin.name}")
        if pin.variant and pin.version:
            pin = replace(pin, specifier=f"{pin.specifier}+{cell.variant}")
        requirements.append(str(pin))
    return [*options, "--", *requirements]


def _how_it_ended(run: Run) -> str:
    if not run.failure or run.failure.obstacle == "time" or not run.failure.ending:
        return "did not finish in time"
    return f"{run.failure.ending}: {last_line(run.failure.output)}"
