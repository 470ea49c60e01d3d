import ast
import re
import subprocess
import sys

from support import ROOT

from rldoctor.registry.catalogue import meanings

# Each part imports only from those before it.
LAYERS = """
    errors matrices trainer text system probes model binary installers specs frameworks registry failures collect
    trial project pasted rules diagnosis explain report repair search monitor training preinstall project_setup fleet
    bundle api mcp_server cli
""".split()  # noqa: SIM905


def test_imports_run_one_way():
    for path in (ROOT / "rldoctor").rglob("*.py"):
        layer = path.relative_to(ROOT / "rldoctor").parts[0].removesuffix(".py")
        if layer in ("__init__", "__main__"):
            continue
        assert layer in LAYERS, f"give {layer} its place among the layers"
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("rldoctor"):
                used = {f"{node.module}.{name.name}".split(".")[1] for name in node.names} - {"__version__"}
                assert max(map(LAYERS.index, used), default=0) <= LAYERS.index(layer), f"{path} imports {node.module}"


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
