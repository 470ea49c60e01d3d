"""The finished environment as a recipe, for the next person."""

import os
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from rldoctor.diagnose.collect.distributions import read_distributions
from rldoctor.installers.recipes import Recipe
from rldoctor.installers.uv import run_uv
from rldoctor.installers.variables import saved_variables
from rldoctor.model.project import Project
from rldoctor.model.requirements import normalised
from rldoctor.model.snapshot import Interpreter
from rldoctor.model.torch_indexes import public_torch_index
from rldoctor.workflows.setup.builder import Built
from rldoctor.workflows.setup.own_code import LINK_FILE, code_folder, is_package


def read_recipe(project: Project, interpreter: Interpreter, built: Built) -> Recipe:
    """Make the recipe from what is really installed, which includes what the search changed."""
    lines, local = _frozen(project, interpreter)
    from_source = {}
    indexes = list(built.sources.indexes)
    for installed in read_distributions(interpreter, []):
        facts = installed.facts
        # uv leaves this file in each package that it built.
        if facts.name in lines and os.path.exists(os.path.join(facts.metadata, "uv_build.json")):
            from_source[facts.name] = built.methods.get(facts.name, built.usual)
        if facts.name == "torch" and "+" in facts.version:
            variant = facts.version.partition("+")[2]
            indexes.insert(0, public_torch_index(variant))
    code_path = None
    if is_package(project) and Path(interpreter.site[0], LINK_FILE).exists():
        code_path = code_folder(project).relative_to(project.folder).as_posix()
    return Recipe(
        interpreter.minor,
        lines,
        indexes,
        [_relative(address, project) for address in built.sources.find_links],
        is_complete=True,
        from_source=from_source,
        local=local,
        variables=saved_variables(interpreter),
        code_path=code_path,
    )


def _frozen(project: Project, interpreter: Interpreter) -> tuple[dict[str, str], list[str]]:
    """Return the lines of `pip freeze` by package, and apart from them those of editable or local packages."""
    lines = {}
    local = []
    for line in run_uv(["pip", "freeze", f"--python={interpreter.executable}"]).splitlines():
        name, _, address = line.partition(" @ ")
        if line.startswith("-e "):
            local.append(f"-e {_relative(line.removeprefix('-e '), project)}")
        elif address.startswith("file:"):
            local.append(_relative(address, project))
        elif line[:1].isalnum():
            lines[normalised(name.partition("==")[0])] = line
    return lines, local


def _relative(address: str, project: Project) -> str:
    """Spell a file: address from the project's folder, so that it holds on another machine."""
    if not address.startswith("file:"):
        return address
    path = Path(os.path.relpath(url2pathname(urlsplit(address).path), project.folder)).as_posix()
    return path if path.startswith(".") else f"./{path}"
