"""Diagnose, repair and prove a reinforcement-learning set-up: `check`, `fix`, `undo`, `setup`, `bench` and `watch`."""

TYPE_CHECKING = False  # importing typing for this alone would slow every command's start
if TYPE_CHECKING:
    from rldoctor.api import Result, bench, check, fix, setup, undo, watch
    from rldoctor.base.errors import UsageError
    from rldoctor.model.findings import Finding, Fix

__version__ = "0.1.0"
__all__ = ["Finding", "Fix", "Result", "UsageError", "bench", "check", "fix", "setup", "undo", "watch"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'rldoctor' has no attribute {name!r}")
    from rldoctor import api

    return getattr(api, name)
