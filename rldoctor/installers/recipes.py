"""A whole environment as a command, a requirements file or a Dockerfile, for the next person or machine."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from rldoctor.base.system.processes import shell_line
from rldoctor.base.text.secrets import without_secrets
from rldoctor.installers.system import System
from rldoctor.matrices.lookup import numbers, source_builds, system_package

OPENCV_PACKAGES = ("libgl1", "libglib2.0-0")
_RENDERING_PACKAGES = ("libegl1", "libgl1", "libosmesa6")
_SYSTEM_PACKAGES = {
    "opencv-python": OPENCV_PACKAGES,
    "opencv-contrib-python": OPENCV_PACKAGES,
    "mujoco": _RENDERING_PACKAGES,
    "dm-control": _RENDERING_PACKAGES,
    "stable-baselines": ("libopenmpi-dev", *OPENCV_PACKAGES),
}
_LAST_PYTHON_ON_DEBIAN_11 = (3, 6)  # that release's packages have moved to Debian's archive
_USE_DEBIANS_ARCHIVE = "sed -i -e 's/deb.debian.org/archive.debian.org/' -e '/security/d' /etc/apt/sources.list"


@dataclass(frozen=True)
class BuildMethod:
    """How a package is built from source."""

    day: date | None  # of the tools; None stands for today
    isolated: bool = True  # if not, it is built with the environment's own packages, such as torch

    @property
    def options(self) -> list[str]:
        if not self.isolated:
            return ["--no-build-isolation"]
        if self.day:
            return [f"--exclude-newer={self.day}"]
        return []


@dataclass(frozen=True)
class Recipe:
    python: str  # its minor release
    lines: Mapping[str, str]  # the requirement that installs each package
    indexes: Sequence[str] = ()
    find_links: Sequence[str] = ()
    is_complete: bool = False  # it names every package, so nothing is resolved again
    from_source: Mapping[str, BuildMethod] = field(default_factory=dict)
    local: Sequence[str] = ()  # lines for folders within the project, such as "-e ./envs"
    variables: Mapping[str, str] = field(default_factory=dict)
    code_path: str | None = None  # the project's folder that goes on the path
    comments: Sequence[str] = ()

    @property
    def options(self) -> list[list[str]]:
        indexes = [["--extra-index-url", url] for url in self.indexes]
        return indexes + [["--find-links", url] for url in self.find_links]


def as_command(recipe: Recipe, *, windows: bool = False) -> str:
    return shell_line([*_install(recipe), *recipe.lines.values()], windows=windows) + "\n"


def as_requirements(recipe: Recipe, file_name: str = "requirements.txt") -> str:
    """Write the recipe as a requirements file.

    A complete one starts by saying how to install it, since old source archives need old tools.
    """
    header = _how_to_install(recipe, file_name) if recipe.is_complete else []
    lines = [*header, *map(" ".join, recipe.options), *recipe.lines.values(), *recipe.local]
    return without_secrets("".join(f"{line}\n" for line in lines))


def as_dockerfile(recipe: Recipe, last_lines: Sequence[str] = ()) -> str:
    """Write the recipe as a Dockerfile.

    NVIDIA's wheels bring CUDA, so a plain image is enough. Only the full one has compilers and git.
    """
    image = f"python:{recipe.python}"
    if not recipe.from_source:
        image += "-slim"
    lines = [f"FROM {image}"]
    system = _system_packages(recipe)
    capabilities = "compute,utility"
    if "libegl1" in system:
        capabilities += ",graphics"
    lines.append(f"ENV NVIDIA_DRIVER_CAPABILITIES={capabilities} PIP_NO_CACHE_DIR=1")
    if recipe.is_complete:
        lines += ["COPY --from=ghcr.io/astral-sh/uv:0.13 /uv /usr/local/bin/uv", "ENV UV_SYSTEM_PYTHON=1 UV_NO_CACHE=1"]
    lines += [f"# {comment}" for comment in recipe.comments]
    if system:
        commands = [*System("apt", system).lines(), "rm -rf /var/lib/apt/lists/*"]
        if numbers(recipe.python) <= _LAST_PYTHON_ON_DEBIAN_11:
            commands.insert(0, _USE_DEBIANS_ARCHIVE)
        lines.append(run_instruction(commands))
    wheels = [shlex.quote(line) for name, line in recipe.lines.items() if name not in recipe.from_source]
    lines.append(" \\\n    ".join([f"RUN {shlex.join(_install(recipe))}", *wheels]))
    lines += [f"RUN {_build_command(recipe, name)}" for name in recipe.from_source]
    if recipe.is_complete or last_lines:
        lines += ["WORKDIR /app", "COPY . ."]
    lines += [f"RUN uv pip install --no-deps {line}" for line in recipe.local]
    lines += [f"ENV {name}={shlex.quote(value)}" for name, value in recipe.variables.items()]
    if recipe.code_path:
        lines.append(f"ENV PYTHONPATH=/app/{recipe.code_path}".removesuffix("/."))
    return without_secrets("\n".join([*lines, *last_lines]) + "\n")


def run_instruction(commands: Sequence[str]) -> str:
    """Join shell commands into one layer of a Dockerfile."""
    return "RUN " + " \\\n && ".join(commands)


def _how_to_install(recipe: Recipe, file_name: str) -> list[str]:
    steps = [f"uv venv --python {recipe.python}"]
    late = []
    for name, method in recipe.from_source.items():
        if method.isolated:
            steps.append(_build_command(recipe, name))
        else:
            late.append(name)
    steps.append(shlex.join([*_install(recipe, with_options=False), "-r", file_name]))
    steps += [f"export {name}={shlex.quote(value)}" for name, value in recipe.variables.items()]
    header = ["# To make this environment again, in the project's folder:", *(f"#   {step}" for step in steps)]
    if late:
        header.append(f"# Install {', '.join(late)} last, with --no-build-isolation.")
    return header


def _install(recipe: Recipe, *, with_options: bool = True) -> list[str]:
    command = ["python", "-m", "pip", "install"]
    if recipe.is_complete:
        command = ["uv", "pip", "install", "--no-deps"]
        if recipe.options:
            command.append("--index-strategy=unsafe-best-match")
    if with_options:
        for option in recipe.options:
            command += option
    return command


def _build_command(recipe: Recipe, name: str) -> str:
    method = recipe.from_source[name]
    command = [*_install(recipe), *method.options]
    if method.day:  # the date is for the tools, not for the package itself
        command.append(f"--exclude-newer-package={name}=false")
    return shlex.join([*command, recipe.lines[name]])


def _system_packages(recipe: Recipe) -> list[str]:
    packages: set[str] = set()
    for name in recipe.lines:
        packages.update(_SYSTEM_PACKAGES.get(name, ()))
        is_compiled_here = name in recipe.from_source or name == "mujoco-py"  # that one compiles as it is imported
        if is_compiled_here and name in source_builds():
            for file in source_builds()[name].files:
                row = system_package(file)
                if row:
                    packages.add(row.apt)
    return sorted(packages)
