"""Setting the observer's parts going in this process, as the settings of the run ask."""

import os
import sys

from . import deaths, environments, frameworks, record

MYPY = False
if MYPY:
    from typing import Any


def start(folder: str) -> None:
    with open(os.path.join(folder, "settings")) as file:
        settings = eval(file.read())  # a literal of rldoctor's own; the module `ast` is not loaded yet
    _move_to_candidate(settings.get("candidate"))
    record.begin(folder, is_trial=bool(settings.get("trial")))
    environments.count_steps()
    frameworks.count_updates()
    if settings.get("trial"):
        from . import bytecode, missed_imports, trackers

        deaths.listen()
        missed_imports.listen()
        trackers.keep_offline()
        bytecode.keep_in(settings["bytecode"])
    else:
        from . import profiler

        profiler.stand_by()
    if settings.get("shadow"):
        from . import file_functions

        file_functions.divert_into(settings)


def _move_to_candidate(candidate: "dict[str, Any] | None") -> None:
    """A launcher may name the real environment, while a search is trying a changed copy of it."""
    if not candidate or os.path.realpath(sys.prefix) != candidate["original_prefix"]:
        return
    arguments = getattr(sys, "orig_argv", None)
    if not arguments and os.path.exists("/proc/self/cmdline"):
        with open("/proc/self/cmdline", "rb") as file:
            arguments = [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]
    if arguments and os.name == "posix":
        for name, value in list(os.environ.items()):
            for old, new in candidate["renames"].items():
                value = value.replace(old + os.sep, new + os.sep)
            os.environ[name] = value
        os.execv(candidate["python"], [candidate["python"], *arguments[1:]])
