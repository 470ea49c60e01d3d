"""The user's settings for pip, as the variables that uv reads."""

import configparser
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from rldoctor.base.errors import UsageError
from rldoctor.base.text.reading import peek

_PIP_TO_UV = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
}


def pip_constraints(prefix: str) -> list[str]:
    """Give pip's constraints as local files. One that can't be had is an error, as it is to pip."""
    from rldoctor.installers.constraints import local_copy

    settings = _pip_settings(prefix, os.environ)
    return [local_copy(source, settings.get("cert")) for source in settings.get("constraint", "").split()]


def pips_indexes(prefix: str, env: Mapping[str, str]) -> dict[str, str]:
    settings = _pip_settings(prefix, env)
    variables = {}
    for name, variable in _PIP_TO_UV.items():
        values = _usable_values(settings, name)
        if values:
            separator = "," if name == "find-links" else " "
            variables[variable] = separator.join(values)
    if "UV_DEFAULT_INDEX" in env:
        variables.pop("UV_INDEX_URL", None)
    if "UV_EXTRA_INDEX_URL" in variables:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # how pip treats several indexes
    if settings.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        variables["UV_OFFLINE"] = "1"
    return variables


def _usable_values(settings: dict[str, str], name: str) -> list[str]:
    """List the values of one setting, with local paths made absolute."""
    if name not in settings:
        return []
    values = [settings[name]] if name == "cert" else settings[name].split()
    usable = []
    for value in values:
        # pip passes over a local source that does not exist, where uv would stop.
        if name != "trusted-host" and not _may_exist(value):
            continue
        if os.path.exists(value):
            usable.append(os.path.abspath(value))
        else:
            usable.append(value)
    return usable


def _may_exist(source: str) -> bool:
    parts = urlsplit(source)
    if parts.scheme in ("http", "https"):
        return True
    if parts.scheme == "file":
        return os.path.exists(url2pathname(parts.path))
    return os.path.exists(source)


def _pip_settings(prefix: str, env: Mapping[str, str]) -> dict[str, str]:
    """Read pip's settings from its files and variables.

    Variables outrank every [install] section, and those every [global] one. An empty value sets nothing.
    """
    parser = configparser.RawConfigParser(strict=False)
    for file in _files(prefix, env):
        try:
            parser.read_string(peek(file).lstrip("\ufeff"))
        except configparser.Error:
            raise UsageError(f"pip's settings in {file} cannot be read, so its indexes are not known") from None
    pairs = []
    for section in ("global", "install"):
        if parser.has_section(section):
            pairs += parser.items(section)
    for name, value in env.items():
        if name.startswith("PIP_"):
            pairs.append((name.removeprefix("PIP_"), value))
    return {name.lower().replace("_", "-"): value for name, value in pairs if value}


def _files(prefix: str, env: Mapping[str, str]) -> list[Path]:
    """List pip's files of settings in pip's order.

    That is the system's, the user's, the environment's, and the one that PIP_CONFIG_FILE names.
    """
    home = Path(os.path.expanduser("~"))
    named = env.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    if sys.platform == "win32":
        name = "pip.ini"
        system = [Path(env.get("PROGRAMDATA", home), "pip")]
        user = [home / "pip", Path(env.get("APPDATA", home), "pip")]
    else:
        name = "pip.conf"
        system = [Path(folder, "pip") for folder in env.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":")]
        system.append(Path("/etc"))
        user = [home / ".pip", Path(env.get("XDG_CONFIG_HOME") or home / ".config", "pip")]
        if sys.platform == "darwin":
            system.append(Path("/Library/Application Support/pip"))
            user.append(home / "Library/Application Support/pip")
    own = [Path(prefix)] if prefix else []
    if os.path.exists(named):  # it takes the place of the user's
        return [*(folder / name for folder in [*system, *own]), Path(named)]
    return [folder / name for folder in [*system, *user, *own]]
