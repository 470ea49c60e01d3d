"""uv.lock, which is a graph: a package is installed where a path from the project leads to it.

`uv export` walks it too, but only beside the project's pyproject.toml, and it gives no line numbers.
"""

from collections import defaultdict, deque
from dataclasses import replace

from rldoctor.model.requirements import normalised, sorted_extras
from rldoctor.readers.specs.locks import locked_pin
from rldoctor.readers.specs.model import Spec, all_of, any_of
from rldoctor.readers.specs.tables import Table, optional_string
from rldoctor.readers.specs.toml_lines import Lines

Route = frozenset[str]  # the markers along one path, which must all hold
_MOST_ROUTES = 24  # a package that is reached in more ways than this is taken to be needed everywhere
_MOST_GROUPS = 50


def read(document: Table, lines: Lines) -> Spec:
    packages = document["package"]
    spec = Spec(python=optional_string(document.get("requires-python"), "requires-python"), complete=True)
    graph = _Graph(packages)
    members = document.get("manifest", {}).get("members", [])
    projects = [each for each in packages if "." in each.get("source", {}).values()]
    projects = projects or [each for each in packages if each["name"] in members]
    spec.name = normalised(projects[0]["name"]) if projects else None
    starts: dict[str | None, list[Table]] = defaultdict(list)
    starts[None] = [edge for project in projects for edge in project.get("dependencies", [])] if projects else packages
    for project in projects:
        for group, edges in (project.get("optional-dependencies", {}) | project.get("dev-dependencies", {})).items():
            starts[normalised(group)] += edges
    always: set[int] = set()
    for group, edges in list(starts.items())[:_MOST_GROUPS]:
        routes, extras = graph.walk(edges)
        for position in sorted(routes.keys() - always):
            package, where = packages[position], lines.of_entry("package", position)
            source = package.get("source", {})
            pin = locked_pin(package, where, index=source.get("registry"), located=_located(source))
            if pin is None:
                spec.unread.append((where, package["name"]))
                continue
            reached = any_of(*sorted(all_of(*sorted(route)) for route in routes[position]))
            marker = all_of(reached, any_of(*package.get("resolution-markers", [])))
            spec.pins.append(replace(pin, marker=marker, group=group, extras=sorted_extras(extras[position])))
            if group is None and not marker:
                always.add(position)
    return spec


def _located(source: Table) -> Table:
    if "git" in source:
        address, _, commit = source["git"].partition("#")
        return {"git": address.partition("?")[0], "rev": commit or "HEAD"}
    path = source.get("editable") or source.get("directory") or source.get("virtual") or source.get("path")
    return {"path": path, "url": source.get("url"), "editable": "editable" in source}


class _Graph:
    def __init__(self, packages: list[Table]) -> None:
        self._packages = packages
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, package in enumerate(packages):
            self._positions[package["name"]].append(position)

    def walk(self, edges: list[Table]) -> tuple[dict[int, set[Route]], dict[int, set[str]]]:
        """Finds the routes to each package that the edges lead to, and the extras that are asked of it."""
        routes: dict[tuple[int, str], set[Route]] = defaultdict(set)
        pending = deque((edge, Route()) for edge in edges)
        while pending:
            edge, route = pending.popleft()
            route |= {edge["marker"]} if "marker" in edge else set()
            for position in self._targets(edge):
                package = self._packages[position]
                for extra in ["", *edge.get("extra", [])]:
                    known = routes[position, extra]
                    if any(each <= route for each in known):
                        continue
                    taken = route if len(known) < _MOST_ROUTES else Route()
                    known.add(taken)
                    onward = (
                        package.get("optional-dependencies", {}).get(extra) if extra else package.get("dependencies")
                    )
                    pending += ((each, taken) for each in onward or [])
        extras: dict[int, set[str]] = defaultdict(set)
        for position, extra in routes:
            extras[position] |= {extra} if extra else set()
        return {position: found for (position, extra), found in routes.items() if not extra}, extras

    def _targets(self, edge: Table) -> list[int]:
        """An edge gives a version and a source only where the name is locked more than once."""
        return [
            position
            for position in self._positions.get(edge["name"], [])
            if all(self._packages[position].get(key) == edge[key] for key in ("version", "source") if key in edge)
        ]
