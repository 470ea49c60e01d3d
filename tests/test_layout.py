import ast
import graphlib
import re
import subprocess
import sys

from support import ROOT

from rldoctor.registry.catalogue import meanings

# Each part imports only from those before it.
LAYERS = """
    matrices trainer base model registry hardware readers installers diagnose report repair workflows api cli
""".split()  # noqa: SIM905


def modules():
    found = {}
    for folder, package in (
        ("rldoctor", "rldoctor"),
        ("trainer", "rldoctor.trainer"),
        ("matrices", "rldoctor.matrices"),
    ):
        for path in (ROOT / folder).rglob("*.py"):
            found[".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts])] = path
    return found


def imports():
    """Our own modules that each one imports, at its top or inside a function."""
    known, graph = modules(), {}
    for name, path in known.items():
        used = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                start = name.split(".")[: -node.level] if node.level else []
                module = ".".join([*start, *filter(None, [node.module])])
                for alias in node.names:
                    choices = (
                        f"{module}.{alias.name}",
                        f"{module}.{alias.name}.__init__",
                        module,
                        f"{module}.__init__",
                    )
                    used.add(next(filter(known.__contains__, choices), None))
        graph[name] = used - {None, name, "rldoctor.__init__"}
    return graph


def test_imports_run_one_way():
    for name, used in imports().items():
        layer = name.split(".")[1]
        if layer in ("__init__", "__main__"):
            continue
        assert layer in LAYERS, f"give {layer} its place among the layers"
        for other in used:
            assert LAYERS.index(other.split(".")[1]) <= LAYERS.index(layer), f"{name} imports {other}"


def test_no_modules_import_each_other():
    graph = imports()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_the_trainer_imports_nothing_of_the_doctors():
    for path in (ROOT / "trainer").rglob("*.py"):
        assert not re.search(r"(from|import) rldoctor\b", path.read_text(encoding="utf-8")), path


def test_every_id_that_a_command_gives_is_documented():
    sources = [path.read_text(encoding="utf-8") for path in (ROOT / "rldoctor").rglob("*.py")]
    given = {id for source in sources for id in re.findall(r'\bid="([a-z-]+)"', source)}
    assert given
    assert given <= set(meanings())


def test_the_page_of_findings_is_up_to_date():
    command = [sys.executable, ROOT / "scripts/findings_page.py"]
    page = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    saved = (ROOT / "docs/findings.md").read_text(encoding="utf-8")
    assert page == saved, "run: python scripts/findings_page.py > docs/findings.md"


def test_uv_resolves_in_one_place():
    callers = [name for name, path in modules().items() if '"pip", "compile"' in path.read_text(encoding="utf-8")]
    assert callers == ["rldoctor.installers.resolver"]
