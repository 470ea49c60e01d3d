"""The finished environment as a lock file and a Dockerfile, for the next person."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from rldoctor.base.text.secrets import without_secrets
from rldoctor.diagnose.collect.distributions import read_distributions
from rldoctor.diagnose.preinstall.images import OPENCV_PACKAGES
from rldoctor.installers.uv import run_uv
from rldoctor.matrices.lookup import source_builds, system_package
from rldoctor.model.commands import public_torch_index
from rldoctor.model.project import Project
from rldoctor.model.requirements import normalised
from rldoctor.model.snapshot import Interpreter
from rldoctor.workflows.setup.building import Built, Method
from rldoctor.workflows.setup.linking import LINK_FILE, code_folder


@dataclass(frozen=True)
class Recipe:
    python: str
    lines: dict[str, str]  # the requirement that installs each package
    from_source: dict[str, Method]
    options: list[str]  # that name the places from which they come
    code_path: str | None  # within the project, if that is linked
    is_installed: bool  # whether the project itself is


def read_recipe(project: Project, interpreter: Interpreter, built: Built) -> Recipe:
    """From what is really installed, which includes what the search changed."""
    sources = built.sources
    frozen = run_uv(["pip", "freeze", f"--python={interpreter.executable}"]).splitlines()
    lines = {normalised(line.replace(" @ ", "==").partition("==")[0]): line for line in frozen if line[:1].isalnum()}
    installed = [each.facts for each in read_distributions(interpreter, [])]
    # uv leaves this file in each package that it built.
    was_built = [each.name for each in installed if os.path.exists(os.path.join(each.metadata, "uv_build.json"))]
    variant = next((each.version.partition("+")[2] for each in installed if each.name == "torch"), "")
    indexes = [*([public_torch_index(variant)] if variant else []), *sources.indexes]
    is_linked = Path(interpreter.site[0], LINK_FILE).exists()
    return Recipe(
        interpreter.minor,
        lines,
        {name: built.methods.get(name, built.usual) for name in was_built if name in lines},
        [*(f"--extra-index-url={url}" for url in indexes), *(f"--find-links={url}" for url in sources.find_links)],
        code_folder(project).relative_to(project.folder).as_posix() if is_linked else None,
        any(line.startswith("-e ") for line in frozen),
    )


def as_lock(recipe: Recipe, name: str) -> str:
    """A requirements file. Its first lines say how to install it, since old source archives need old tools."""
    steps = [
        f"uv venv --python {recipe.python}",
        *(_build_line(recipe, each) for each, method in recipe.from_source.items() if method.isolated),
        shlex.join([*_install(recipe, with_places=False), "-r", name]),
        *(["uv pip install --no-deps -e ."] if recipe.is_installed else []),
    ]
    header = ["# To make this environment again:", *(f"#   {step}" for step in steps)]
    if late := [each for each, method in recipe.from_source.items() if not method.isolated]:
        header.append(f"# Install {', '.join(late)} last, with --no-build-isolation.")
    return without_secrets("\n".join([*header, *recipe.options, *recipe.lines.values()]) + "\n")


def as_dockerfile(recipe: Recipe) -> str:
    """NVIDIA's wheels bring CUDA, so a plain image is enough. Only the full one has compilers and git."""
    wheels = [shlex.quote(line) for name, line in recipe.lines.items() if name not in recipe.from_source]
    lines = [
        f"FROM python:{recipe.python}{'' if recipe.from_source else '-slim'}",
        "COPY --from=ghcr.io/astral-sh/uv:latest /uv /usr/local/bin/uv",
        "ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility UV_SYSTEM_PYTHON=1 UV_NO_CACHE=1",
    ]
    if system := _system_packages(recipe):
        install = f"apt-get install -y --no-install-recommends {' '.join(system)}"
        lines.append(f"RUN apt-get update \\\n && {install} \\\n && rm -rf /var/lib/apt/lists/*")
    lines.append(" \\\n    ".join([f"RUN {shlex.join(_install(recipe))}", *wheels]))
    lines += [f"RUN {_build_line(recipe, name)}" for name in recipe.from_source]
    lines += ["WORKDIR /app", "COPY . ."]
    if recipe.is_installed:
        lines.append("RUN uv pip install --no-deps -e .")
    if recipe.code_path:
        lines.append(f"ENV PYTHONPATH=/app/{recipe.code_path}".removesuffix("/."))
    return without_secrets("\n".join(lines) + "\n")


def _install(recipe: Recipe, *, with_places: bool = True) -> list[str]:
    strategy = ["--index-strategy=unsafe-best-match"] if recipe.options else []
    return ["uv", "pip", "install", "--no-deps", *strategy, *(recipe.options if with_places else [])]


def _build_line(recipe: Recipe, name: str) -> str:
    method = recipe.from_source[name]
    exempt = [f"--exclude-newer-package={name}=false"] if method.day else []
    return shlex.join([*_install(recipe), *method.options, *exempt, recipe.lines[name]])


def _system_packages(recipe: Recipe) -> list[str]:
    compiled = [name for name in recipe.lines if name in recipe.from_source or name == "mujoco-py"]
    files = [file for name in compiled if name in source_builds() for file in source_builds()[name].files]
    rows = filter(None, map(system_package, files))
    draws = any(name in recipe.lines for name in ("opencv-python", "opencv-contrib-python"))
    return sorted({*(row.apt for row in rows), *(OPENCV_PACKAGES if draws else ())})
