"""What holds a resolution still: wheels that stand for installed packages, and the user's own constraints."""

import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from packaging.version import Version

from rldoctor.installers.pip_settings import pip_constraints
from rldoctor.readers.specs.reading import read_spec


def write_stub(folder: Path, name: str, version: str, requires: Iterable[str] = ()) -> str:
    """Write a wheel that has metadata and no files, and return the requirement that selects it."""
    stem = f"{name.replace('-', '_')}-{Version(version)}"
    fields = [
        "Metadata-Version: 2.1",
        f"Name: {name}",
        f"Version: {version}",
        *(f"Requires-Dist: {requirement}" for requirement in requires),
    ]
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(fields) + "\n")
    return f"{name} @ {path.as_uri()}"


def stub_index(folder: Path, versions: Mapping[str, str]) -> str:
    """Write an index of such wheels, for releases that only conda or an image provides, and give its address."""
    for name, version in versions.items():
        page = folder / name
        page.mkdir(parents=True, exist_ok=True)
        write_stub(page, name, version)
        links = [f'<a href="{wheel.name}">{wheel.name}</a>' for wheel in page.glob("*.whl")]
        (page / "index.html").write_text("".join(links), encoding="utf-8")
    return folder.as_uri()


def users_constraints(prefix: str, may_change: Callable[[str], bool] = lambda name: True) -> list[str]:
    """Read the constraints that pip is set to use in this environment, for the packages that may change."""
    lines = []
    for path in pip_constraints(prefix):
        for pin in read_spec(Path(path)).pins:
            if not may_change(pin.name):
                continue
            line = f"{pin.name}{pin.specifier}"
            if pin.marker:
                line += f"; {pin.marker}"
            lines.append(line)
    return lines
