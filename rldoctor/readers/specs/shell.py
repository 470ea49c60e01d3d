"""What a shell script installs with pip, uv, conda, a project manager or the system's package manager."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.model.findings import Location
from rldoctor.readers.specs.arguments import CONDA_OPTIONS, PIP_OPTIONS, SYSTEM_OPTIONS, split_arguments
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.installs import Installs
from rldoctor.readers.specs.model import Spec
from rldoctor.readers.specs.shell_grammar import ShellCommand, Word, commands

# A shell's `$ ` or `(env) $ `, or the `!` or `%` before a command in a notebook.
_PROMPT = re.compile(r"^[ \t]*(?:(?:\([\w.-]+\) ?)?\$ |[!%](?=pip|conda|apt|uv))", re.MULTILINE)
_CONDAS = ("conda", "mamba", "micromamba")
_SYSTEM_MANAGERS = ("apt", "apt-get", "dnf", "yum", "microdnf", "apk", "zypper")
_MANAGERS = ("uv", "poetry", "pipenv", "pdm", "pixi")
_WRAPPERS = ("sudo", "env", "time", "exec", "command", "nohup", "eval", "yes")
_INSTALLS = re.compile(r"(?:pip[\d.]*|conda|mamba|uv|poetry|pipenv|pixi)\b.{0,200}?\b(?:install|sync|create|add)\b")


def read_install_lines(text: str, path: Path) -> Spec:
    """Reads a script, or a README's code block with its prompts. The files that it names are sought beside `path`."""
    try:
        return read(_PROMPT.sub("", text), path, Includes())
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be read") from None


def read(text: str, path: Path, includes: Includes) -> Spec:
    def locate(name: str) -> Path | None:
        if name.startswith(("/", "~")):
            return None
        return path.parent / name

    shell = Shell(Spec(), includes, locate)
    shell.run(text, Location(str(path), 1))
    return shell.installs.finish()


class Shell:
    """Follows commands as they change the variables, the working folder and what is installed."""

    def __init__(self, spec: Spec, includes: Includes, locate: Callable[[str], Path | None]) -> None:
        """`locate` gives the file here for a path as the script sees it."""
        self.variables: dict[str, str] = {}
        self.folder = "."
        self.installs = Installs(spec, includes, self._find)
        self._includes = includes
        self._locate = locate

    def run(self, script: str, start: Location) -> None:
        after_install = False
        for command in commands(script, self.variables, start.line):
            self._includes.count(1 + len(command.words) // 10, start.file)
            line = " ".join(word.text for word in command.words)
            if command.is_uncertain and _INSTALLS.search(line):
                self.installs.not_read(replace(start, line=command.words[0].line), line)
            elif not (command.is_fallback and after_install):
                self.execute(command, start.file)
            after_install = bool(_INSTALLS.search(line))

    def execute(self, command: ShellCommand, file: str) -> None:
        words = _unwrapped(command.words)
        if not words:
            return
        program = _program(words[0])
        rest = words[1:]
        where = Location(file, words[0].line)
        if program in ("cd", "pushd") and rest:
            self.folder = posixpath.normpath(posixpath.join(self.folder, rest[-1].text))
        elif program in ("bash", "sh", "zsh", "source", ".") or words[0].text.endswith(".sh"):
            self._run_script(words, where)
        elif program == "pip":
            self._run_pip(command, rest, where, is_uv=False)
        elif program == "uv" and rest and rest[0].text == "pip":
            self._run_pip(command, rest[1:], where, is_uv=True)
        elif program == "python" and len(rest) > 1 and rest[0].text.endswith("setup.py"):
            self._run_setup_script(rest[0].text, rest[1].text, where)
        elif program in _CONDAS:
            self.installs.conda(split_arguments(rest, CONDA_OPTIONS), where)
        elif program in _MANAGERS:
            self.installs.manager(program, split_arguments(rest, PIP_OPTIONS), where)
        elif program in _SYSTEM_MANAGERS:
            self.installs.system(split_arguments(rest, SYSTEM_OPTIONS))
        elif program not in ("echo", "printf"):
            line = " ".join(word.text for word in words)
            if _INSTALLS.search(line):
                self.installs.not_read(where, line)

    def _run_pip(self, command: ShellCommand, arguments: list[Word], where: Location, *, is_uv: bool) -> None:
        python = re.fullmatch(r"(?:.*/)?(?:python|pip)(\d\.\d+)", command.words[0].text)
        if python:
            self.installs.use_python(python[1])
        self.installs.pip(split_arguments(arguments, PIP_OPTIONS), where, self.variables, is_uv=is_uv)

    def _run_setup_script(self, script: str, verb: str, where: Location) -> None:
        """Follows `python setup.py install` as a `pip install` of the script's folder."""
        if verb in ("install", "develop"):
            folder = posixpath.join(posixpath.dirname(script), ".")
            arguments = [Word("install", where.line), Word(folder, where.line)]
            self.installs.pip(split_arguments(arguments, PIP_OPTIONS), where, self.variables)

    def _run_script(self, words: list[Word], where: Location) -> None:
        arguments = split_arguments(words[1:], frozenset(["-c", "-o"]))
        if inline := arguments.values("-c"):
            self.run(inline[0].text, replace(where, line=inline[0].line))
            return
        name = _script_name([words[0], *arguments.plain])
        if name is None:
            return
        script = self._find(name)
        if script and script.is_file() and not self._includes.is_open(script):
            folder = self.folder
            with self._includes.opened(script, where) as text:
                self.run(text, Location(str(script), 1))
            self.folder = folder
        elif re.search("install|setup|requirements|deps", name) and not re.search("conda|forge|uv", name):
            self.installs.not_read(where, name)

    def _find(self, name: str) -> Path | None:
        path = posixpath.normpath(posixpath.join(self.folder, name))
        if "$" in path or len(path) > 250:
            return None
        found = self._locate(path)
        if found and found.exists():
            return found
        return None


def _script_name(words: list[Word]) -> str | None:
    for word in words:
        if word.text.endswith(".sh"):
            return word.text
    return None


def _program(word: Word) -> str:
    """Returns a program's name without its folder and version, as for /usr/bin/python3.11 and pip3."""
    return re.sub(r"(?<=[a-z])[\d.]*(\.exe)?$", "", word.text.rpartition("/")[2][:100])


def _unwrapped(words: list[Word]) -> list[Word]:
    """Returns the command that sudo, `conda run`, `python -m` and their like would run."""
    for _ in range(10):
        if not words:
            break
        program = _program(words[0])
        second = words[1].text if len(words) > 1 else ""
        if program in (*_CONDAS, *_MANAGERS) and second == "run":
            words = _after_options(words[2:])
        elif program in _WRAPPERS:
            words = _after_options(words[1:])
        elif second == "-m":
            words = words[2:]
        else:
            break
    return words


def _after_options(words: list[Word]) -> list[Word]:
    """Drops the options and the NAME=value words that stand before a wrapped command."""
    while words and re.match(r"-|\w+=", words[0].text):
        takes_value = words[0].text in ("-n", "--name", "-p", "--prefix", "-u")
        words = words[2:] if takes_value else words[1:]
    return words
