"""Which numpy and protobuf a distribution was built against, from the marks that each leaves in its files."""

import os
import re
from typing import Literal

from rldoctor.base.text.reading import peek
from rldoctor.diagnose.collect.distributions import Installed
from rldoctor.hardware.binary.image import Image

_NUMPY_MARKS = (b"numpy._core", b"numpy.core._multiarray_umath\0", b"numpy.core.multiarray\0")
_VALIDATED = re.compile(r"ValidateProtobufRuntimeVersion\(\s*[\w.]+,\s*(\d+),\s*(\d+),\s*(\d+)")
_MOST_GENERATED_FILES = 4


def numpy_abi(images: list[Image]) -> tuple[Literal[1, 2] | None, str]:
    """Return the major release of numpy that the files were built for, and the file that shows it.

    Code that reaches numpy's C API knows the `numpy._core` module only if it was built for numpy 2.
    One such file shows that the wheel was made for numpy 2. An older one beside it is then an optional part.
    """
    built_for_1 = None
    for image in images:
        if image.holds(b"_ARRAY_API\0")[0]:
            modern, *old = image.holds(*_NUMPY_MARKS)
            if modern:
                return 2, image.path
            if any(old):
                built_for_1 = built_for_1 or image.path
    if built_for_1:
        return 1, built_for_1
    return None, ""


def protobuf_needs(installed: Installed) -> tuple[str | None, str]:
    """Return the protobuf releases that its generated code runs on, and the file that shows it.

    The releases are None if it has no such code, or has a copy for each.
    """
    paths = [entry.path for entry in installed.files if entry.path.endswith("_pb2.py") and "test" not in entry.path]
    if installed.facts.name == "protobuf" or any(re.search(r"/v[3-9]/", path) for path in paths):
        return None, ""
    sample = paths[:: len(paths) // _MOST_GENERATED_FILES + 1]
    needs = {}
    for path in sample:
        need = _needs(peek(installed.path(path), 1 << 18))
        if need:
            needs[need] = path
    if len(needs) != 1:
        return None, ""
    need, path = needs.popitem()
    return need, os.path.join(installed.facts.location, path)


def _needs(source: str) -> str | None:
    if version := _VALIDATED.search(source):
        return f">={'.'.join(version.groups())}"
    if "import builder as _builder" in source:
        return ">=3.20"
    if "_descriptor.FieldDescriptor(" in source or "_descriptor.EnumValueDescriptor(" in source:
        return "<4"
    return None
