"""`bundle`: rldoctor and all that its acceptance needs, as one file that Python can run."""

import importlib.metadata
import io
import json
import shutil
import sys
import tempfile
import zipapp
import zipfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import rldoctor
from rldoctor import matrices, trainer
from rldoctor.base.errors import UsageError
from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.writing import check_destination, write_bytes
from rldoctor.installers.uv import run_uv
from rldoctor.installers.uv_errors import ConflictError, UvError
from rldoctor.model.findings import Finding, advice
from rldoctor.model.report import Report
from rldoctor.workflows.bundle import layout
from rldoctor.workflows.bundle.node import Node
from rldoctor.workflows.bundle.requirements import declared_needs

MOST_BYTES = 50_000_000
_LITTER = shutil.ignore_patterns("__pycache__", ".*")
_WITHOUT_SOURCE = Finding(
    "info",
    "The GPU tests and the speed comparison are left out",
    "They exist only in a clone, and this rldoctor is an installed copy. The other steps are all there.",
    advice("to have them, build the bundle with an editable install of a clone"),
    id="bundle-without-source",
)


def build_bundle(node: Node, output: Path, say: Callable[[str], None]) -> Report:
    check_destination(output)
    if output.is_file() and output.stat().st_size and not _is_bundle(output):
        raise UsageError(f"{output} is not a bundle, so it is not replaced; name another file")
    source = layout.source_tree()
    content = io.BytesIO()
    try:
        with tempfile.TemporaryDirectory(prefix="rldoctor-bundle-") as folder:
            say(f"fetching wheels for {node}")
            manifest = _assemble(Path(folder), node, source)
            zipapp.create_archive(folder, content, compressed=True)
    except OSError as error:
        raise UsageError(f"cannot put the bundle together in {tempfile.gettempdir()}: {error}") from error
    size = len(content.getbuffer())
    if size > MOST_BYTES:
        raise UsageError(f"the bundle would take {size / 1e6:.0f} MB, and the limit is {MOST_BYTES / 1e6:.0f} MB")
    write_bytes(output, content.getvalue())
    command = shell_line(["python", output.name], windows=node.system == "win32")
    return Report(
        [] if source else [_WITHOUT_SOURCE],
        [str(node)],
        fields={"bundle": str(output), "bytes": size, "manifest": asdict(manifest)},
        closing=f"Wrote {output} ({size / 1e6:.0f} MB). Copy it to the node, and run: {command}",
    )


def _is_bundle(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return layout.MANIFEST in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def _assemble(folder: Path, node: Node, source: Path | None) -> layout.Manifest:
    needs = declared_needs(source)
    pins = {
        *_install(needs.doctor, folder / layout.PACKAGES, node),
        *_install(needs.trainer, folder / layout.HELPERS, node),
    }
    _copy_ourselves(folder / layout.SOURCE, source)
    shutil.copyfile(Path(__file__).with_name("launcher.py"), folder / "__main__.py")
    manifest = layout.Manifest(
        format=layout.FORMAT, rldoctor=rldoctor.__version__, packages=sorted(pins), **asdict(node)
    )
    (folder / layout.MANIFEST).write_text(json.dumps(asdict(manifest), indent=1), encoding="utf-8")
    return manifest


def _install(requirements: list[str], folder: Path, node: Node) -> list[str]:
    """Unpack the node's wheels into the folder, and return their pins."""
    options = [
        f"--target={folder}",
        f"--python={sys.executable}",
        f"--python-version={node.python}",
        f"--python-platform={node.uv_platform}",
        "--only-binary=:all:",  # anything built here would be for this machine
        "--link-mode=copy",
    ]
    try:
        run_uv(["pip", "install", *options, "--", *requirements], prefix=sys.prefix)
    except UvError as error:
        problem = "some package has no wheel" if isinstance(error, ConflictError) else "cannot fetch the wheels"
        raise UsageError(f"{problem} for {node}: {error.reason}") from error
    for scripts in ("bin", "Scripts"):  # they name this machine's Python
        shutil.rmtree(folder / scripts, ignore_errors=True)
    return [f"{dist.name}=={dist.version}" for dist in importlib.metadata.distributions(path=[str(folder)])]


def _copy_ourselves(folder: Path, source: Path | None) -> None:
    """Copy rldoctor into the folder. In a clone, the trainer and the tables lie outside the package's folder."""
    trees = {}
    for package in (rldoctor, trainer, matrices):
        trees[Path(*package.__name__.split("."))] = Path(package.__path__[0])
    if source:
        trees[Path("tests")] = source / "tests"
        trees[Path("benchmarks")] = source / "benchmarks"
    for name, tree in trees.items():
        # Without their dates, which some package managers set to a year that a zip file cannot hold.
        shutil.copytree(tree, folder / name, ignore=_LITTER, copy_function=shutil.copyfile, dirs_exist_ok=True)
    if source:
        for file in ("pyproject.toml", "LICENSE"):
            shutil.copyfile(source / file, folder / file)
