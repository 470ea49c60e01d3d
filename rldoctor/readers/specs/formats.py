"""Telling a file's format, by its name and then by its contents."""

import re
from pathlib import Path

_BY_NAME = {
    r".*\.py": "setup_script",
    r".*\.cfg": "setup_config",
    r"pipfile\.lock": "pipfile_lock",
    r"pipfile|.*\.toml|(uv|poetry|pdm)\.lock": "toml_files",
    r".*\.ya?ml|pixi\.lock": "yaml_files",
    r".*\.(sh|bash)": "shell",
    r"(.*[._-])?(docker|container)file([._-].*)?(?<!\.txt)": "dockerfile",
}
_BY_CONTENTS = {
    r"^\[(project\]|\[packages?\]\]|tool\.)": "toml_files",
    r"^(services|dependencies):[ \t]*$": "yaml_files",
    r"(?i)^FROM[ \t]+\S": "dockerfile",
    r"^(@EXPLICIT|# packages in environment at|# \$ conda create |[\w.-]+=\d[\w.!+]*=\w)": "conda_lists",
    r"\A#!.*sh\b": "shell",
}


def format_of(path: Path, text: str) -> str:
    """Name the module of this package whose `read` understands the file."""
    for pattern, module in _BY_NAME.items():
        if re.fullmatch(pattern, path.name.lower()):
            return module
    for pattern, module in _BY_CONTENTS.items():
        if re.search(pattern, text, re.MULTILINE):
            return module
    return "requirements"
