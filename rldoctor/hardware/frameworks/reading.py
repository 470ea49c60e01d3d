"""Small readers that the frameworks' modules share. None of them runs the code that it reads."""

import re

from rldoctor.model.snapshot import Distribution

LOADED_BY_NAME = ("cudart", "cublas", "cufft", "cusolver", "cusparse", "cudnn")


def assigned(name: str, source: str) -> str | None:
    """Find the value given to `name` in Python source, a C header or a list of pairs."""
    found = re.search(rf"""\b{name}\b(?::[^=\n]*=|'?[ \t]*[=,:]|[ \t])[ \t]*["']?([\w.+]*)""", source)
    if not found or found[1] in ("", "None"):
        return None
    return found[1]


def lowest_cudnn(distribution: Distribution) -> str | None:
    """Find the lowest minor release of cuDNN that the metadata accepts, under any extra."""
    found = re.search(r"^nvidia-cudnn[^;\n]*?[>=]=\s*([\d.]+)", "\n".join(distribution.requires), re.MULTILINE)
    return minor_release(found[1]) if found else None


def minor_release(version: str) -> str:
    return ".".join(version.split(".")[:2])
