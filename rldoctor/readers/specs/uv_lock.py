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
    projects = _projects(document)
    if projects:
        spec.name = normalised(projects[0]["name"])
    starts = _edges_by_group(projects, packages)
    always_installed: set[int] = set()
    for group, edges in list(starts.items())[:_MOST_GROUPS]:
        routes, extras = graph.walk(edges)
        for position in sorted(routes.keys() - always_installed):
            package = packages[position]
            where = lines.of_entry("package", position)
            source = package.get("source", {})
            pin = locked_pin(package, where, index=source.get("registry"), located=_located(source))
            if pin is None:
                spec.unread.append((where, package["name"]))
                continue
            marker = _marker(package, routes[position])
            spec.pins.append(replace(pin, marker=marker, group=group, extras=sorted_extras(extras[position])))
            if group is None and not marker:
                always_installed.add(position)
    return spec


def _projects(document: Table) -> list[Table]:
    """Returns the packages whose source is the lock file's own folder, or else the members of the workspace."""
    members = document.get("manifest", {}).get("members", [])
    packages = document["package"]
    in_own_folder = [package for package in packages if "." in package.get("source", {}).values()]
    return in_own_folder or [package for package in packages if package["name"] in members]


def _edges_by_group(projects: list[Table], packages: list[Table]) -> dict[str | None, list[Table]]:
    """Returns the edges at which each group's walk starts. Without a project, every package is a start."""
    if not projects:
        return {None: packages}
    starts: dict[str | None, list[Table]] = defaultdict(list)
    for project in projects:
        starts[None] += project.get("dependencies", [])
    for project in projects:
        groups = project.get("optional-dependencies", {}) | project.get("dev-dependencies", {})
        for group, edges in groups.items():
            starts[normalised(group)] += edges
    return starts


def _marker(package: Table, routes: set[Route]) -> str:
    """Returns the marker that holds where one of the routes leads to the package, and it was resolved."""
    route_markers = sorted(all_of(*sorted(route)) for route in routes)
    return all_of(any_of(*route_markers), any_of(*package.get("resolution-markers", [])))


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
        package_routes: dict[int, set[Route]] = {}
        extras: dict[int, set[str]] = defaultdict(set)
        for (position, extra), routes in self._routes(edges).items():
            if extra:
                extras[position].add(extra)
            else:
                package_routes[position] = routes
        return package_routes, extras

    def _routes(self, edges: list[Table]) -> dict[tuple[int, str], set[Route]]:
        """Finds the routes by a package's position and extra. The extra "" stands for the package itself."""
        routes: dict[tuple[int, str], set[Route]] = defaultdict(set)
        pending = deque((edge, Route()) for edge in edges)
        while pending:
            edge, route = pending.popleft()
            if "marker" in edge:
                route |= {edge["marker"]}
            for position in self._targets(edge):
                for extra in ["", *edge.get("extra", [])]:
                    known = routes[position, extra]
                    if any(known_route <= route for known_route in known):
                        continue
                    taken = route if len(known) < _MOST_ROUTES else Route()
                    known.add(taken)
                    for onward in self._edges_from(position, extra):
                        pending.append((onward, taken))
        return routes

    def _edges_from(self, position: int, extra: str) -> list[Table]:
        package = self._packages[position]
        if extra:
            return package.get("optional-dependencies", {}).get(extra) or []
        return package.get("dependencies") or []

    def _targets(self, edge: Table) -> list[int]:
        """Returns the positions of the packages that an edge leads to.

        An edge gives a version and a source only where the name is locked more than once.
        """
        targets = []
        for position in self._positions.get(edge["name"], []):
            package = self._packages[position]
            if all(package.get(key) == edge[key] for key in ("version", "source") if key in edge):
                targets.append(position)
        return targets
