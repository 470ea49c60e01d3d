"""What scripts can depend on. The lists in tests/compatibility were made by running these on a release."""

import dataclasses
import inspect
import sys
from pathlib import Path

import typer

from rldoctor import api
from support import RLDOCTOR, report, rldoctor

MACHINE = ("--gpu", "Tesla T4", "--driver", "535.104.05")


def flags(app):
    """Each command's flags, and its arguments by position."""

    def of(command, words):
        for name, each in getattr(command, "commands", {}).items():
            yield from of(each, [*words, name])
        names = [name for each in command.params for name in (*each.opts, *each.secondary_opts)]
        yield " ".join(words), sorted(name if name.startswith("-") else "ARGUMENT" for name in names)

    return dict(of(typer.main.get_command(app), ["rldoctor"]))


def python_api():
    """Each function's parameters with their kinds and defaults, and each class's public names."""
    found = {}
    for name in api.__all__:
        value = getattr(api, name)
        if inspect.isfunction(value):
            parameters = enumerate(inspect.signature(value).parameters.values())
            found[name] = [f"{'*' if p.kind is p.KEYWORD_ONLY else i} {p.name}={p.default!r}" for i, p in parameters]
        elif dataclasses.is_dataclass(value):
            names = {*vars(value), *(field.name for field in dataclasses.fields(value))}
            found[name] = sorted(each for each in names if not each.startswith("_"))
        else:
            found[name] = []
    return found


def plugin_names():
    """What the manual tells a plug-in to import, with the fields and members that it may use."""
    from rldoctor.model import findings
    from rldoctor.registry import rules

    return {
        "findings": [name for name in ("Finding", "Remedy", "repair", "advice") if hasattr(findings, name)],
        "rules": [name for name in ("rule", "Layer", "Role", "Case") if hasattr(rules, name)],
        "Remedy": [field.name for field in dataclasses.fields(findings.Remedy)],
        "Layer": list(rules.Layer.__members__),
        "Role": list(rules.Role.__members__),
    }


def mcp_tools():
    """Each tool's parameters, as a client sees them."""
    import anyio
    from mcp import Client, StdioServerParameters

    async def ask():
        arguments = [*RLDOCTOR[1:], "mcp", "--allow-changes", "--allow-run"]
        async with Client(StdioServerParameters(command=RLDOCTOR[0], args=arguments)) as client:
            return {tool.name: sorted(tool.input_schema["properties"]) for tool in (await client.list_tools()).tools}

    return anyio.run(ask)


def program_fields(env):
    """The fields of the commands that run a program, for the same environment."""
    Path("project").mkdir()
    Path("project/requirements.txt").write_text("agent\n")
    Path("project/train.py").write_text("import agent\n")
    run = ("--python", env.folder, "--static", "--run", "python project/train.py")
    commands = {
        "check --run": ("check", *run),
        "fix --run": ("fix", *run),
        "setup --plan": ("setup", "project", "--plan", "--gpu", "none"),
    }
    return {name: fields(report(*words)) for name, words in commands.items()}


def fields(document, prefix=""):
    """Every path into a JSON document, such as findings[].fix.commands."""
    if isinstance(document, list):
        return sorted({path for item in document for path in fields(item, f"{prefix}[]")})
    pairs = document.items() if isinstance(document, dict) else ()
    paths = ((f"{prefix}.{key}".lstrip("."), value) for key, value in pairs)
    return sorted(each for path, value in paths for each in (path, *fields(value, path)))


def report_fields(env, matrix):
    """The fields of each command's JSON, for an environment with one repairable conflict."""
    target, apply = ("--python", env.folder), ("--apply", "--yes")
    Path("requirements.txt").write_text("torch==2.6.0\ncore==2.0\n")
    Path("error.log").write_text("ModuleNotFoundError: No module named 'distutils'\n")
    for name in ("a.json", "b.json"):
        rldoctor("snapshot", *target, "--static", "-o", name)
    commands = {
        "check": ("check", *target, "--static", *MACHINE),
        "check --file": ("check", "--offline", "--file", "requirements.txt", *MACHINE),
        "fix": ("fix", *target, "--static"),
        "fix --apply": ("fix", *target, "--static", *apply),
        "undo --list": ("undo", *target, "--list"),
        "undo": ("undo", *target, "--yes"),
        "undo --prune": ("undo", *target, "--prune", "--yes"),
        "explain": ("explain", "error.log"),
        "diff": ("diff", "a.json", "b.json"),
        "recommend": ("recommend", "core", *MACHINE),
        "matrix list": ("matrix", "list", matrix, *MACHINE),
    }
    return {name: fields(report(*words)) for name, words in commands.items()}


def training_fields():
    run = ("--python", sys.executable, "--backend=jax", "--device=cpu")
    small = ("--env=CartPole-v1", "--steps=64")
    commands = {
        "bench": ("bench", *run, *small),
        "train": ("train", *run, *small, "--output=run"),
        "play": ("play", "run", *run, "--no-render"),
    }
    return {name: fields(report(*words, status=0)) for name, words in commands.items()}
