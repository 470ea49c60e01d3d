"""YAML read as nodes, which keep their lines and construct nothing."""

from pathlib import Path

import yaml

from rldoctor.base.errors import UsageError
from rldoctor.model.findings import Location

MOST_CHARACTERS = 1_000_000
MOST_NODES = 200_000


def parse_yaml(source: str, path: Path) -> yaml.Node | None:
    if len(source) > MOST_CHARACTERS:
        raise UsageError(f"{path} is larger than the limit of {MOST_CHARACTERS / 1e6:g} MB for YAML")
    try:
        root: yaml.Node | None = yaml.compose(source, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML: {error}") from error
    _check_expanded_size(root, path)
    return root


def _check_expanded_size(root: yaml.Node | None, path: Path) -> None:
    """Refuses a document that is too large with its aliases expanded.

    A few aliases can stand for billions of nodes, so each is counted as often as it is used.
    """
    pending = [root]
    nodes = 1
    characters = 0
    while pending:
        node = pending.pop()
        children = _children(node)
        nodes += len(children)
        characters += len(text(node))
        if nodes > MOST_NODES or characters > MOST_CHARACTERS:
            limits = f"{MOST_NODES:,} values or {MOST_CHARACTERS / 1e6:g} MB"
            raise UsageError(f"{path}, with its aliases expanded, passes the limit of {limits}")
        pending += children


def _children(node: yaml.Node | None) -> list[yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        return items(node)
    children = []
    for key, value in node.value:
        children += [key, value]
    return children


def mapping(node: yaml.Node | None) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        return {}
    pairs = {str(key.value): value for key, value in node.value if isinstance(key, yaml.ScalarNode)}
    if merged := pairs.pop("<<", None):
        for inherited in items(merged) or [merged]:
            for key, value in mapping(inherited).items():
                pairs.setdefault(key, value)
    return pairs


def items(node: yaml.Node | None) -> list[yaml.Node]:
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


def text(node: yaml.Node | None) -> str:
    return str(node.value).strip() if isinstance(node, yaml.ScalarNode) else ""


def location(node: yaml.Node, path: Path) -> Location:
    return Location(str(path), node.start_mark.line + 1)
