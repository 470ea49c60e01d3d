"""Running code of ours just after a library is imported, and wrapping that library's functions."""

import sys

MYPY = False
if MYPY:
    from typing import Any, Callable

_waiting = {}  # type: dict[str, list[Callable[[Any], None]]]


def after_import(name: str, action: "Callable[[Any], None]") -> None:
    if name in sys.modules:
        _attempt(action, sys.modules[name])
        return
    if not _waiting:
        sys.meta_path.insert(0, _Finder())
    _waiting.setdefault(name, []).append(action)


class _Finder:
    """It finds nothing itself. It asks the other finders, and adds our actions to the loader that they chose."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name not in _waiting or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec:
                _act_after_loading(name, spec.loader)
                return spec
        return None

    def invalidate_caches(self) -> None:
        pass


def _act_after_loading(name: str, loader: "Any") -> None:
    if isinstance(loader, type) or not hasattr(loader, "exec_module") or not hasattr(loader, "__dict__"):
        return
    execute = loader.exec_module

    def execute_and_act(module: "Any") -> None:
        if module.__name__ != name:  # the loader of a zip file serves many modules
            execute(module)
            return
        vars(loader).pop("exec_module", None)
        execute(module)
        for action in _waiting[name]:
            _attempt(action, sys.modules.get(name, module))

    loader.exec_module = execute_and_act


def _attempt(action: "Callable[[Any], None]", module: "Any") -> None:
    """A release that is laid out in another way goes unobserved, and is not harmed."""
    try:
        action(module)
    except Exception:
        pass


def looking_like(original: "Any", wrapper: "Any") -> "Any":
    """This does what functools.wraps does. That module may not be loaded yet."""
    for name in ("__module__", "__name__", "__qualname__", "__doc__", "__annotations__"):
        if hasattr(original, name):
            setattr(wrapper, name, getattr(original, name))
    vars(wrapper).update(getattr(original, "__dict__", {}))
    wrapper.__wrapped__ = original
    if getattr(original, "__module__", None) in ("posix", "nt"):
        wrapper.__module__ = "os"  # that is where it stands in for the original, and where pickle must find it
    if "inspect" in sys.modules and isinstance(original, type(looking_like)):
        wrapper.__signature__ = sys.modules["inspect"].signature(original)  # getfullargspec ignores __wrapped__
    return wrapper


def before_each_call(owner: "Any", name: str, action: "Callable[..., None]") -> None:
    """`action` is given the call's arguments and keywords, and may change the keywords."""
    original = getattr(owner, name)

    def wrapper(*arguments: "Any", **keywords: "Any") -> "Any":
        try:
            action(arguments, keywords)
        except Exception:
            pass
        return original(*arguments, **keywords)

    setattr(owner, name, looking_like(original, wrapper))


def for_each_subclass(base: "Any", action: "Callable[[Any], None]") -> None:
    """Act on a class, on those that derive from it now, and on those that will."""
    pending = [base]
    while pending:
        known = pending.pop()
        _attempt(action, known)
        pending.extend(type.__subclasses__(known))
    own_hook = vars(base).get("__init_subclass__")

    def on_subclass(subclass: "Any", **keywords: "Any") -> None:
        if own_hook:
            own_hook.__get__(None, subclass)(**keywords)
        else:
            super(base, subclass).__init_subclass__(**keywords)
        _attempt(action, subclass)

    if sys.version_info >= (3, 6):
        base.__init_subclass__ = classmethod(on_subclass)  # type: ignore[arg-type]
        return

    def on_instance(subclass: "Any", *arguments: "Any", **keywords: "Any") -> "Any":
        for known in subclass.__mro__[:-1]:
            _attempt(action, known)
        return object.__new__(subclass)

    if base.__new__ is object.__new__:  # Python 3.5 has no hook for new classes
        base.__new__ = staticmethod(on_instance)
