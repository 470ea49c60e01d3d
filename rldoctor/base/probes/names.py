"""Exit with 0 if every dotted name among the arguments can be reached by importing."""

import importlib
import os
import sys


def reach(name: str) -> None:
    parts = name.split(".")
    found = importlib.import_module(parts[0])
    for count in range(2, len(parts) + 1):
        if count == len(parts) and hasattr(found, parts[-1]):
            return
        try:
            found = importlib.import_module(".".join(parts[:count]))
        except ImportError:
            found = getattr(found, parts[count - 1])


if __name__ == "__main__":
    del sys.path[0]  # this folder, whose files must not stand in for the target's modules
    for argument in sys.argv[1:]:
        reach(argument)
    os._exit(0)
