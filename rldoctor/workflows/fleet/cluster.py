"""`check --ray` examines every node of a Ray cluster, and compares them."""

import importlib.util
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from rldoctor.base import probes
from rldoctor.base.errors import UsageError
from rldoctor.base.system import processes
from rldoctor.base.text.wording import last_line, sentence
from rldoctor.diagnose.collect.loading import decode
from rldoctor.diagnose.diagnosis import Criteria
from rldoctor.model.findings import Finding, advice
from rldoctor.model.report import Report
from rldoctor.model.snapshot import Snapshot
from rldoctor.readers.interpreter import find_python
from rldoctor.workflows.fleet.comparison import compare

NODE_SECONDS = 240
_CONNECT_SECONDS = 60
_SENT = ("rldoctor", "rldoctor.matrices", "packaging", "platformdirs", "pynvml")  # all pure Python


@dataclass(frozen=True)
class _Node:
    """A node gives a snapshot, or else it is dead or its check failed."""

    name: str
    snapshot: Snapshot | None
    why_dead: str | None
    error: str | None


def check_cluster(address: str, python: str | None, criteria: Criteria) -> Report:
    nodes = _visit(address, python, static=criteria.static)
    snapshots = [(node.name, node.snapshot) for node in nodes if node.snapshot]
    report = compare(snapshots, criteria, noun="node")
    dead = [_dead(node.name, node.why_dead) for node in nodes if node.why_dead is not None]
    unexamined = [_unexamined(node.name, node.error) for node in nodes if node.error is not None]
    report.findings = [*dead, *report.findings, *unexamined]
    report.heading = [f"Ray cluster at {address}"]
    report.fields["nodes"] = [{"name": node.name, "alive": node.why_dead is None} for node in nodes]
    return report


def _visit(address: str, python: str | None, *, static: bool) -> list[_Node]:
    """Connect from the target, whose Ray and Python must be the cluster's, or from here if the target has no Ray."""
    if python:
        interpreters = [find_python(python)]
    else:
        interpreters = [find_python(None), sys.executable]
    with tempfile.TemporaryDirectory(prefix="rldoctor-") as folder:
        arguments = [address, _archive(Path(folder)), str(NODE_SECONDS), "static" if static else "live"]
        for interpreter in dict.fromkeys(interpreters):
            command = [interpreter, probes.script("cluster"), *arguments]
            done = processes.run(command, timeout=NODE_SECONDS + _CONNECT_SECONDS)
            if "No module named 'ray'" not in done.stderr:
                break
    answers = probes.results(done.stdout)
    if not answers:
        reason = last_line(done.stderr) or done.ending
        raise UsageError(f"cannot reach a Ray cluster at {address} from {interpreter}: {reason}")
    nodes = []
    for answer in answers:
        name = answer["node"]
        snapshot = decode(answer["snapshot"], name) if "snapshot" in answer else None
        nodes.append(_Node(name, snapshot, why_dead=answer.get("dead"), error=answer.get("error")))
    return nodes


def _dead(node: str, reason: str) -> Finding:
    fix = advice("look at the raylet's log on that machine, and start it again")
    return Finding("error", f"Node {node} is dead", f"{sentence(reason)}.", fix, id="node-dead")


def _unexamined(node: str, error: str) -> Finding:
    cause = f"The check needs Python 3.10 on the node, and ended with: {last_line(error)}"
    return Finding("unknown", f"Node {node} was not examined", cause, id="not-examined")


def _archive(folder: Path) -> str:
    """Pack the code that a node needs, so that nothing has to be installed there."""
    with zipfile.ZipFile(folder / "rldoctor.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        files: dict[Path, Path] = {}
        for module in _SENT:
            files.update(_files_of(module))
        for inner, path in files.items():
            archive.writestr(inner.as_posix(), path.read_bytes())
    return str(folder / "rldoctor.zip")


def _files_of(module: str) -> dict[Path, Path]:
    """Map each path in the archive to the module's file that goes there."""
    spec = importlib.util.find_spec(module)
    assert spec
    assert spec.origin
    if not spec.submodule_search_locations:
        return {Path(f"{module}.py"): Path(spec.origin)}
    root = Path(spec.origin).parent
    files = {}
    for path in root.rglob("*"):
        if path.suffix in (".py", ".csv"):
            files[Path(*module.split("."), path.relative_to(root))] = path
    return files
