"""The output of `conda list`, plain or with --export or --explicit."""

from pathlib import Path

from rldoctor.model.findings import Location
from rldoctor.readers.specs.conda import conda_spec, match_spec
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Spec
from rldoctor.readers.specs.requirements import logical_lines


def read(text: str, path: Path, includes: Includes) -> Spec:
    includes.count(text.count("\n"), path)
    from_conda = []
    from_pip = Spec()
    for number, line in logical_lines(text):
        where = Location(str(path), number)
        columns = line.split()
        if line == "@EXPLICIT":
            continue
        is_row = len(columns) > 2 and columns[1][0].isdigit()
        found = match_spec("=".join(columns[:3]) if is_row else line, where)
        if found is None:
            from_pip.unread.append((where, line))
        elif found.build.startswith("pypi") or columns[-1] == "<pip>":
            from_pip.add(found.name + found.specifier, where)
        else:
            from_conda.append(found)
    spec = conda_spec(from_conda)
    spec.pins += from_pip.pins
    spec.unread += from_pip.unread
    spec.complete = "@EXPLICIT" in text
    return spec
