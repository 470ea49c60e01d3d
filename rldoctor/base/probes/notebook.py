"""A notebook as a program: its code cells in order. Lines for IPython or for a shell are passed over."""

import json
import linecache
import os
import re
import sys

_MAGICS_AROUND_PYTHON = ("%%time", "%%capture", "%%prun")
_FOR_IPYTHON = re.compile(r"(\s*)(?:%time\s+(.+)|%%?[A-Za-z].*|![^=].*|\w+\s*=\s*[!%][A-Za-z].*|[\w.]+\?+)$")


def code_of(text: str) -> str:
    """Raises ValueError for text that is no notebook."""
    try:
        cells = ["".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    except (KeyError, TypeError) as error:
        raise ValueError("it is not a notebook of format 4") from error
    lines = []
    for cell in cells:
        if cell.startswith("%%") and not cell.startswith(_MAGICS_AROUND_PYTHON):
            continue
        for line in cell.split("\n"):
            magic = _FOR_IPYTHON.match(line)
            lines.append(magic.group(1) + (magic.group(2) or "pass") if magic else line)
    return "\n".join(lines) + "\n"


def main() -> None:
    """Run it as Jupyter would: in its own folder, and with plots that open no window."""
    del sys.argv[0]
    path = os.path.abspath(sys.argv[0])
    try:
        with open(path, encoding="utf-8-sig") as file:
            code = code_of(file.read())
    except ValueError as error:
        sys.exit("{} can't be read as a notebook: {}".format(path, error))
    linecache.cache[path] = (len(code), None, code.splitlines(True), path)
    os.chdir(os.path.dirname(path))
    os.environ.setdefault("MPLBACKEND", "agg")
    sys.path[0] = os.getcwd()
    module = type(sys)("__main__")
    vars(module)["_runner"], sys.modules["__main__"] = sys.modules["__main__"], module
    exec(compile(code, path, "exec"), vars(module))


if __name__ == "__main__":
    main()
