"""An index of empty wheels, which stand for releases that only conda or an image provides."""

import zipfile
from pathlib import Path

from rldoctor.readers.specs.model import Pin


def stand_in_index(folder: Path, pins: list[Pin]) -> str:
    """Writes the index in `folder`, and gives its address. Each pin must have one version."""
    for pin in pins:
        stem = f"{pin.name.replace('-', '_')}-{pin.version}"
        wheel = folder / pin.name / f"{stem}-py3-none-any.whl"
        wheel.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(wheel, "w") as archive:
            metadata = f"Metadata-Version: 2.1\nName: {pin.name}\nVersion: {pin.version}\n"
            archive.writestr(f"{stem}.dist-info/METADATA", metadata)
        wheel.with_name("index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    return folder.as_uri()
