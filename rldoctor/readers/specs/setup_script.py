"""setup.py, read and never run: the values that reach `setup()` through plain assignments, lists and files."""

import ast
from dataclasses import dataclass, replace
from pathlib import Path

from rldoctor.base.errors import UsageError
from rldoctor.base.text.python_source import parse_python
from rldoctor.model.findings import Location
from rldoctor.model.requirements import normalised
from rldoctor.readers.specs import requirements
from rldoctor.readers.specs.includes import Includes
from rldoctor.readers.specs.model import Spec, all_of


@dataclass(frozen=True)
class Text:
    text: str
    line: int


@dataclass(frozen=True)
class Computed:
    """A value that only running the script would give. The strings that go into it may name a file."""

    code: str
    line: int
    strings: tuple[str, ...] = ()


Value = Text | Computed | list["Value"] | dict[str, "Value"]
_MOST_STRINGS = 30


def read(text: str, path: Path, includes: Includes) -> Spec:
    arguments = _setup_arguments(text, path, includes)
    config = path.with_name("setup.cfg")
    spec = includes.read(config, Location(str(path), 1)) if config.is_file() else Spec()
    name = arguments.get("name")
    if isinstance(name, Text):
        spec.name = normalised(name.text)
    python = arguments.get("python_requires")
    if isinstance(python, Text):
        spec.python = python.text
    _add(spec, arguments.get("install_requires", arguments.get("**", [])), path, includes)
    extras = arguments.get("extras_require")
    if isinstance(extras, dict):
        _add_extras(spec, extras, path, includes)
    project = path.with_name("pyproject.toml")
    declares_nothing = "install_requires" not in arguments and not spec.pins
    if declares_nothing and project.is_file() and not includes.is_open(project):
        return includes.read(project, Location(str(path), 1))
    return spec


def _setup_arguments(text: str, path: Path, includes: Includes) -> dict[str, Value]:
    """Returns the keyword arguments that the script gives to `setup()`."""
    try:
        tree = parse_python(text)
    except (SyntaxError, ValueError, MemoryError) as error:
        raise UsageError(f"{path} is not valid Python 3: {error}") from error
    script = _Script(path, includes)
    script.follow(tree.body, is_certain=True)
    if script.arguments is None:
        raise UsageError(f"{path} does not call setup(), so it is not a setup script")
    return script.arguments


def _add_extras(spec: Spec, extras: dict[str, Value], path: Path, includes: Includes) -> None:
    for key, value in extras.items():
        extra, _, marker = key.partition(":")
        listed = Spec()
        _add(listed, value, path, includes)
        group = normalised(extra) or None
        spec.pins += [replace(pin, group=group, marker=all_of(pin.marker, marker)) for pin in listed.pins]
        if group:
            spec.unread_extras.setdefault(group, []).extend(listed.unread)
        else:
            spec.unread += listed.unread


def _add(spec: Spec, value: Value, path: Path, includes: Includes) -> None:
    includes.count(1, path)
    if isinstance(value, Text):
        for _, line in requirements.logical_lines(value.text):
            spec.add(line, Location(str(path), value.line))
    elif isinstance(value, Computed):
        where = Location(str(path), value.line)
        file = _file_behind(value, path.parent)
        if file:
            listed = includes.read(file, where, requirements.read_included)
            spec.pins += listed.pins
            spec.take_options(listed)
        else:
            spec.unread.append((where, value.code))
    else:
        members = value.values() if isinstance(value, dict) else value
        for member in members:
            _add(spec, member, path, includes)


def _file_behind(value: Computed, folder: Path) -> Path | None:
    """Returns the one requirements file that goes into a value, perhaps joined to the name of its folder."""
    names = [string for string in value.strings if string.endswith((".txt", ".in"))]
    if len(names) != 1:
        return None
    for parent in ("", *value.strings):
        path = folder / parent / names[0].lstrip("/")
        if path.is_file():
            return path
    return None


class _Script:
    def __init__(self, path: Path, includes: Includes) -> None:
        self.arguments: dict[str, Value] | None = None
        self._names: dict[str, Value] = {}
        self._path = path
        self._includes = includes

    def follow(self, statements: list[ast.stmt], *, is_certain: bool) -> None:
        for statement in statements:
            match statement:
                case ast.Assign(targets, value):
                    for target in targets:
                        self._assign(target, self._value(value), statement, is_certain)
                case ast.AnnAssign(target, _, value) if value:
                    self._assign(target, self._value(value), statement, is_certain)
                case ast.AugAssign(target, ast.Add(), value):
                    self._extend(target, value, statement, is_certain)
                case ast.Expr(ast.Call(ast.Attribute(target, "append" | "extend" | "update"), [value])):
                    self._extend(target, value, statement, is_certain)
                case ast.Expr(ast.Call(ast.Attribute(target, "remove" | "pop"))):
                    self._assign(target, [], statement, is_certain=False)
                case ast.Expr(value) | ast.Return(value) if value:
                    self._value(value)
                case ast.With(managers, body):
                    for manager in managers:
                        if manager.optional_vars:
                            self._assign(manager.optional_vars, self._computed(manager.context_expr), statement, True)
                    self.follow(body, is_certain=is_certain)
                case ast.For(target, values, body):
                    self._assign(target, self._computed(values), statement, True)
                    self.follow(body, is_certain=False)
                case ast.If(test, body, otherwise):
                    self.follow(body + otherwise, is_certain=is_certain and "__name__" in ast.unparse(test))
                case ast.Try(body):
                    self.follow(body, is_certain=is_certain)
                case ast.FunctionDef(name, _, body):
                    self._define(name, body, statement)

    def _define(self, name: str, body: list[ast.stmt], function: ast.stmt) -> None:
        """Makes a function's name stand for the list that it returns, or else for the strings in it."""
        outside = dict(self._names)
        self.follow(body, is_certain=True)
        result = None
        last = body[-1]
        if isinstance(last, ast.Return) and last.value:
            result = self._value(last.value)
        self._names = outside
        if isinstance(result, list) and result and all(isinstance(member, Text) for member in result):
            self._names[name] = result
        else:
            self._names[name] = self._computed(function)

    def _assign(self, target: ast.expr, value: Value, statement: ast.stmt, is_certain: bool) -> None:
        if not is_certain:
            value = self._computed(statement)
        match target:
            case ast.Name(name):
                self._names[name] = value
            case ast.Subscript(ast.Name(name), ast.Constant(str(key))):
                table = self._names.get(name)
                if isinstance(table, dict):
                    table[key] = value

    def _extend(self, target: ast.expr, added: ast.expr, statement: ast.stmt, is_certain: bool) -> None:
        old = self._value(target)
        new = self._value(added) if is_certain else self._computed(added)
        if isinstance(old, dict):
            if isinstance(new, dict):
                old.update(new)
        elif isinstance(old, list):
            self._assign(target, [*old, new], statement, True)
        else:
            self._assign(target, [old, new], statement, True)

    def _value(self, node: ast.expr) -> Value:
        self._includes.count(1, self._path)
        match node:
            case ast.Constant(str(text)):
                return Text(text, node.lineno)
            case ast.Constant(None):
                return []
            case ast.List(members) | ast.Tuple(members) | ast.Set(members):
                return list(map(self._value, members))
            case ast.Starred(inner) | ast.Call(ast.Name("list" | "tuple" | "sorted" | "set"), [inner]):
                return self._value(inner)
            case ast.Name(name) if name in self._names:
                known = self._names[name]
                if isinstance(known, Computed):
                    return replace(known, code=name, line=node.lineno)
                return known
            case ast.Dict():
                return self._dictionary(node)
            case ast.Subscript(table, ast.Constant(str(key))):
                found = self._value(table)
                if isinstance(found, dict):
                    return found.get(key) or self._computed(node)
            case ast.BinOp(left, ast.Add(), right):
                first = self._value(left)
                second = self._value(right)
                if isinstance(first, Text) and isinstance(second, Text):
                    return Text((first.text + second.text)[:1000], first.line)
                if isinstance(first, list) or isinstance(second, list):
                    return [first, second]
            case ast.Call(ast.Name("dict"), [], keywords):
                return self._keywords(keywords)
            case ast.Call(ast.Name("setup") | ast.Attribute(_, "setup"), _, keywords):
                self.arguments = self._keywords(keywords)
            case ast.Call(ast.Name(name), [], []):
                result = self._names.get(name)
                if isinstance(result, list):
                    return result
            case ast.Call(ast.Attribute(inner, "split" | "splitlines" | "strip")):
                whole = self._value(inner)
                if isinstance(whole, Text):
                    return whole
        return self._computed(node)

    def _dictionary(self, node: ast.Dict) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if isinstance(key, ast.Constant):
                found[str(key.value)] = self._value(value)
        return found

    def _keywords(self, keywords: list[ast.keyword]) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for keyword in keywords:
            value = self._value(keyword.value)
            if keyword.arg is None and isinstance(value, dict):
                found |= value
            else:
                found[keyword.arg or "**"] = value
        return found

    def _computed(self, node: ast.expr | ast.stmt) -> Computed:
        strings: list[str] = []
        for part in ast.walk(node):
            if isinstance(part, ast.Constant) and isinstance(part.value, str):
                strings.append(part.value)
            elif isinstance(part, ast.Name):
                known = self._names.get(part.id)
                if isinstance(known, Text):
                    strings.append(known.text)
                elif isinstance(known, Computed):
                    strings += known.strings
        names = [string for string in dict.fromkeys(strings) if len(string) < 100 and string.isprintable()]
        return Computed(ast.unparse(node)[:200], node.lineno, tuple(names[:_MOST_STRINGS]))
