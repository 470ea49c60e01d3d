"""setup.py, read and never run: the values that reach `setup()` through plain assignments, lists and files."""

import ast
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

from rldoctor.base.errors import UsageError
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
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # old scripts have invalid escapes
            tree = ast.parse(text)
    except (SyntaxError, ValueError, MemoryError) as error:
        raise UsageError(f"{path} is not valid Python 3: {error}") from error
    script = _Script(path, includes)
    script.follow(tree.body, is_certain=True)
    if script.arguments is None:
        raise UsageError(f"{path} does not call setup(), so it is not a setup script")
    config = path.with_name("setup.cfg")
    spec = includes.read(config, Location(str(path), 1)) if config.is_file() else Spec()
    if isinstance(name := script.arguments.get("name"), Text):
        spec.name = normalised(name.text)
    if isinstance(python := script.arguments.get("python_requires"), Text):
        spec.python = python.text
    _add(spec, script.arguments.get("install_requires", script.arguments.get("**", [])), path, includes)
    extras = script.arguments.get("extras_require")
    for key, value in extras.items() if isinstance(extras, dict) else ():
        extra, _, marker = key.partition(":")
        listed = Spec()
        _add(listed, value, path, includes)
        group = normalised(extra) or None
        spec.pins += [replace(pin, group=group, marker=all_of(pin.marker, marker)) for pin in listed.pins]
    project = path.with_name("pyproject.toml")
    if "install_requires" not in script.arguments and not spec.pins and project.is_file():
        return spec if includes.is_open(project) else includes.read(project, Location(str(path), 1))
    return spec


def _add(spec: Spec, value: Value, path: Path, includes: Includes) -> None:
    includes.count(1, path)
    if isinstance(value, Text):
        for _, line in requirements.logical_lines(value.text):
            spec.add(line, Location(str(path), value.line))
    elif isinstance(value, Computed):
        where, file = Location(str(path), value.line), _file_behind(value, path.parent)
        listed = includes.read(file, where, requirements.read_included) if file else Spec(unread=[(where, value.code)])
        spec.pins += listed.pins
        spec.take_options(listed)
    else:
        for each in value.values() if isinstance(value, dict) else value:
            _add(spec, each, path, includes)


def _file_behind(value: Computed, folder: Path) -> Path | None:
    """The one requirements file that goes into a value, perhaps joined to the name of its folder."""
    names = [each for each in value.strings if each.endswith((".txt", ".in"))]
    paths = (folder / parent / name.lstrip("/") for name in names for parent in ("", *value.strings))
    return next((path for path in paths if path.is_file()), None) if len(names) == 1 else None


class _Script:
    def __init__(self, path: Path, includes: Includes) -> None:
        self.arguments: dict[str, Value] | None = None
        self._names: dict[str, Value] = {}
        self._path, self._includes = path, includes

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
                    for each in managers:
                        if each.optional_vars:
                            self._assign(each.optional_vars, self._computed(each.context_expr), statement, True)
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
        """A function stands for the list that it returns, or else for the strings in it."""
        outside = dict(self._names)
        self.follow(body, is_certain=True)
        result = self._value(body[-1].value) if isinstance(body[-1], ast.Return) and body[-1].value else None
        is_plain = isinstance(result, list) and result and all(isinstance(each, Text) for each in result)
        self._names = outside
        self._names[name] = result if result and is_plain else self._computed(function)

    def _assign(self, target: ast.expr, value: Value, statement: ast.stmt, is_certain: bool) -> None:
        if not is_certain:
            value = self._computed(statement)
        match target:
            case ast.Name(name):
                self._names[name] = value
            case ast.Subscript(ast.Name(name), ast.Constant(str(key))) if isinstance(
                table := self._names.get(name), dict
            ):
                table[key] = value

    def _extend(self, target: ast.expr, added: ast.expr, statement: ast.stmt, is_certain: bool) -> None:
        old, new = self._value(target), self._value(added) if is_certain else self._computed(added)
        if isinstance(old, dict):
            old.update(new if isinstance(new, dict) else {})
        else:
            self._assign(target, [*old, new] if isinstance(old, list) else [old, new], statement, True)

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
                return replace(known, code=name, line=node.lineno) if isinstance(known, Computed) else known
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return {str(key.value): self._value(value) for key, value in pairs if isinstance(key, ast.Constant)}
            case ast.Subscript(table, ast.Constant(str(key))) if isinstance(found := self._value(table), dict):
                return found.get(key) or self._computed(node)
            case ast.BinOp(left, ast.Add(), right):
                first, second = self._value(left), self._value(right)
                if isinstance(first, Text) and isinstance(second, Text):
                    return Text((first.text + second.text)[:1000], first.line)
                if isinstance(first, list) or isinstance(second, list):
                    return [first, second]
            case ast.Call(ast.Name("dict"), [], keywords):
                return self._keywords(keywords)
            case ast.Call(ast.Name("setup") | ast.Attribute(_, "setup"), _, keywords):
                self.arguments = self._keywords(keywords)
            case ast.Call(ast.Name(name), [], []) if isinstance(result := self._names.get(name), list):
                return result
            case ast.Call(ast.Attribute(inner, "split" | "splitlines" | "strip")) if isinstance(
                whole := self._value(inner), Text
            ):
                return whole
        return self._computed(node)

    def _keywords(self, keywords: list[ast.keyword]) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for keyword in keywords:
            value = self._value(keyword.value)
            found |= value if keyword.arg is None and isinstance(value, dict) else {keyword.arg or "**": value}
        return found

    def _computed(self, node: ast.expr | ast.stmt) -> Computed:
        strings: list[str] = []
        for part in ast.walk(node):
            known = self._names.get(part.id) if isinstance(part, ast.Name) else None
            if isinstance(part, ast.Constant) and isinstance(part.value, str):
                strings.append(part.value)
            elif isinstance(known, Text | Computed):
                strings += [known.text] if isinstance(known, Text) else known.strings
        names = [each for each in dict.fromkeys(strings) if len(each) < 100 and each.isprintable()]
        return Computed(ast.unparse(node)[:200], node.lineno, tuple(names[:_MOST_STRINGS]))
