"""The interpreter itself, and how it is reached."""

from collections.abc import Iterator

from rldoctor.matrices.lookup import numbers
from rldoctor.model.findings import Finding, advice
from rldoctor.registry.rules import Case, Layer, rule


@rule("repair-interrupted", Layer.INTERPRETER)
def repair_interrupted(case: Case) -> Iterator[Finding]:
    """A repair or an undo was stopped part of the way through. Its journal and backups hold all that it had moved."""
    if case.snapshot.unfinished_repair:
        yield Finding(
            "error",
            "A repair was interrupted",
            "A repair of this environment began and has not finished. Unless it is still running, files may "
            "be missing.",
            advice("restore the environment, or let `rldoctor fix --apply` restore it and try again", "rldoctor undo"),
        )


@rule("python-too-old", Layer.INTERPRETER)
def python_too_old(case: Case) -> Iterator[Finding]:
    """The interpreter is older than Python 3.5. No maintained framework runs on it, and it can't be examined."""
    if numbers(case.python.version) < (3, 5):
        yield Finding(
            "error",
            f"Python {case.python.version} is too old",
            f"{case.python.executable} is Python {case.python.version}. rldoctor examines Python 3.5 and later.",
            advice("make an environment with Python 3, or name one with --python", "python3 -m venv .venv"),
        )


@rule("python-startup-broken", Layer.INTERPRETER)
def python_startup_broken(case: Case) -> Iterator[Finding]:
    """Python starts only when PYTHONHOME and PYTHONPATH are ignored. One of them leads to another Python's files."""
    if case.python.startup_fault:
        names = [name for name in ("PYTHONHOME", "PYTHONPATH") if name in case.snapshot.variables]
        settings = " and ".join(f"{name}={case.snapshot.variables[name]}" for name in names) or "a PYTHON* variable"
        commands = [f"unset {name}" for name in names]
        yield Finding(
            "error",
            "Python cannot start in this shell",
            f"With {settings} it stops at once: {case.python.startup_fault}",
            advice("unset the variable, and remove it from your shell's profile", *commands),
        )


@rule("foreign-pip", Layer.INTERPRETER)
def foreign_pip(case: Case) -> Iterator[Finding]:
    """`pip` on PATH belongs to another interpreter, so what it installs never shows up in this one.

    In a notebook the same happens to `!pip`; `%pip` installs for the kernel.
    """
    if case.host.pip:
        has_pip = case.packages.find("pip") is not None
        if case.snapshot.kernel:
            instead = "%pip"
        elif has_pip:
            instead = "python -m pip"
        else:
            instead = "uv pip"
        yield Finding(
            "warning" if has_pip or case.snapshot.kernel else "info",  # uv makes environments without pip on purpose
            "pip installs into another Python",
            f"{case.host.pip} belongs to {case.host.pip_interpreter}, not to {case.python.executable}.",
            advice(f"use `{instead} install` in place of `pip install`"),
        )


@rule("not-examined", Layer.RUN)
def not_examined(case: Case) -> Iterator[Finding]:
    """Part of the environment could not be read, so nothing is known about it either way."""
    for gap in case.snapshot.gaps:
        yield Finding("unknown", "Part of the environment was not examined", gap)
    for status, library in ((case.driver.nvml, "NVML"), (case.driver.cuda, "libcuda")):
        if status == "crashed":
            yield Finding("unknown", "The GPU was not examined", f"The process that asked {library} crashed.")
            break
