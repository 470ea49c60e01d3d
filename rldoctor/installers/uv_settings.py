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
    """With the relative paths in uv's variables made absolute."""
    changed = {name: os.path.abspath(env[name]) for name in ("UV_CACHE_DIR", "UV_CONFIG_FILE") if env.get(name)}
    for name in _PATH_VARIABLES.keys() & env.keys():
        separator = _PATH_VARIABLES[name]
        changed[name] = separator.join(map(_absolute, env[name].split(separator)))
    return {**env, **changed}


def projects_indexes() -> dict[str, str]:
    """The indexes that the working folder's uv settings use for every package."""
    try:
        settings = _project_settings()
        settings |= settings.get("pip", {})
        general = [each for each in settings.get("index", []) if not each.get("explicit")]
        flat = [each["url"] for each in general if each.get("format") == "flat"]
        simple = [each for each in general if each["url"] not in flat]
        defaults = [_named(each) for each in simple if each.get("default")]
        variables = {
            "UV_DEFAULT_INDEX": defaults[0] if defaults else _absolute(settings.get("index-url", "")),
            "UV_INDEX": " ".join(_named(each) for each in simple if not each.get("default")),
            "UV_EXTRA_INDEX_URL": " ".join(map(_absolute, settings.get("extra-index-url", []))),
            "UV_FIND_LINKS": ",".join(map(_absolute, [*flat, *settings.get("find-links", [])])),
        }
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UsageError("the indexes in this folder's uv.toml or pyproject.toml are not in uv's form") from error
    return {name: value for name, value in variables.items() if value}


def _project_settings() -> dict[str, Any]:
    own, project = Path("uv.toml"), Path("pyproject.toml")
    if own.is_file():
        return parse_toml(read_text(own), own)
    text = read_text(project) if project.is_file() else ""
    return dict(parse_toml(text, project).get("tool", {}).get("uv", {})) if "[tool.uv" in text else {}


def _named(index: dict[str, Any]) -> str:
    """uv finds an index's password by its name."""
    return f"{index['name']}={_absolute(index['url'])}" if "name" in index else _absolute(index["url"])


def _absolute(source: str) -> str:
    """As a URL, which has no spaces for uv to split at."""
    return Path(source).absolute().as_uri() if not os.path.isabs(source) and os.path.exists(source) else source
