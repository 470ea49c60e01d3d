"""The way in: any file that says what to install, as a `Spec`."""

from pathlib import Path

from rldoctor.model.findings import Location
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Spec


def read_spec(path: Path) -> Spec:
    """Reads the file and those that it includes. Nothing in them is run."""
    return Includes().read(path, Location(str(path), 1))
