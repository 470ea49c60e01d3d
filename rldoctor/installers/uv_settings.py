"""The user's own settings for uv, as variables that hold in any working folder."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rldoctor.base.errors import UsageError
from rldoctor.base.text.reading import parse_toml, read_text

# Each variable that may hold relative paths, and what separates them.
_PATH_VARIABLES = {
    "UV_FIND_LINKS": ",",
    "UV_CONSTRAINT": " ",
    "UV_BUILD_CONSTRAINT": " ",
    "UV_INDEX": " ",
    "UV_DEFAULT_INDEX": " ",
    "UV_INDEX_URL": " ",
    "UV_EXTRA_INDEX_URL": " ",
}


def anchored(env: Mapping[str, str]) -> dict[str, str]:
    """Give the variables, with the relative paths in uv's made absolute."""
    changed = {name: os.path.abspath(env[name]) for name in ("UV_CACHE_DIR", "UV_CONFIG_FILE") if env.get(name)}
    for name in _PATH_VARIABLES.keys() & env.keys():
        separator = _PATH_VARIABLES[name]
        changed[name] = separator.join(map(_absolute, env[name].split(separator)))
    return {**env, **changed}


def projects_indexes() -> dict[str, str]:
    """Give the indexes that the working folder's uv settings use for every package."""
    try:
        settings = _project_settings()
        settings |= settings.get("pip", {})
        variables = _index_variables(settings)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError("the indexes in this folder's uv.toml or pyproject.toml are not in uv's form") from error
    return {name: value for name, value in variables.items() if value}


def _index_variables(settings: dict[str, Any]) -> dict[str, str]:
    general = [index for index in settings.get("index", []) if not index.get("explicit")]
    flat = [index["url"] for index in general if index.get("format") == "flat"]
    defaults = []
    others = []
    for index in general:
        if index["url"] in flat:
            continue
        if index.get("default"):
            defaults.append(_named(index))
        else:
            others.append(_named(index))
    return {
        "UV_DEFAULT_INDEX": defaults[0] if defaults else _absolute(settings.get("index-url", "")),
        "UV_INDEX": " ".join(others),
        "UV_EXTRA_INDEX_URL": " ".join(map(_absolute, settings.get("extra-index-url", []))),
        "UV_FIND_LINKS": ",".join(map(_absolute, [*flat, *settings.get("find-links", [])])),
    }


def _project_settings() -> dict[str, Any]:
    own = Path("uv.toml")
    if own.is_file():
        return parse_toml(read_text(own), own)
    project = Path("pyproject.toml")
    if not project.is_file():
        return {}
    text = read_text(project)
    if "[tool.uv" not in text:
        return {}
    return dict(parse_toml(text, project).get("tool", {}).get("uv", {}))


def _named(index: dict[str, Any]) -> str:
    """Give the index's address after its name, if it has one, since uv finds an index's password by its name."""
    address = _absolute(index["url"])
    if "name" in index:
        return f"{index['name']}={address}"
    return address


def _absolute(source: str) -> str:
    """Turn a relative path that exists into a URL, which has no spaces for uv to split at."""
    if not os.path.isabs(source) and os.path.exists(source):
        return Path(source).absolute().as_uri()
    return source
