"""setuptools' setup.cfg."""

import configparser
from dataclasses import replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.model.findings import Location
from rldoctor.model.requirements import normalised
from rldoctor.readers.specs import requirements
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Spec


def read(text: str, path: Path, includes: Includes) -> Spec:
    includes.count(text.count("\n"), path)
    config = configparser.RawConfigParser(strict=False, inline_comment_prefixes=["#"])
    try:
        config.read_string(text, str(path))
    except configparser.Error as error:
        raise UsageError(f"{path} is not a valid setup.cfg: {error.message.splitlines()[0]}") from error
    name = config.get("metadata", "name", fallback=None)
    spec = Spec(python=config.get("options", "python_requires", fallback=None), name=name and normalised(name))
    lists: dict[str | None, str] = {None: config.get("options", "install_requires", fallback="")}
    if config.has_section("options.extras_require"):
        for extra, value in config.items("options.extras_require"):
            lists[normalised(extra)] = value
    numbers = _line_numbers(text)
    for group, value in lists.items():
        for line in _entries(value):
            where = Location(str(path), numbers.get(line, 1))
            if not line.startswith("file:"):
                spec.add(line, where, group)
                continue
            for file_name in line.removeprefix("file:").split(","):
                file = path.parent / file_name.strip()
                if file.is_file():
                    listed = includes.read(file, where, requirements.read_included)
                    spec.pins += [replace(pin, group=group) for pin in listed.pins]
                    spec.take_options(listed)
                else:
                    spec.unread.append((where, line))
    return spec


def _entries(value: str) -> list[str]:
    """Splits a list into its entries. A list on one line is parted by semicolons."""
    separator = "\n" if "\n" in value else ";"
    return [entry.strip() for entry in value.split(separator) if entry.strip()]


def _line_numbers(text: str) -> dict[str, int]:
    """Returns the first line of each value, whether it stands alone or after its key."""
    numbers: dict[str, int] = {}
    for number, line in requirements.logical_lines(text):
        for value in (line, *line.partition("=")[2].split(";")):
            numbers.setdefault(value.strip(), number)
    return numbers
