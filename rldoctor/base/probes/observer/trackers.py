"""Keeping experiment trackers offline where the program's own code would override the variables that ask for it."""

from .hooks import after_import, before_each_call, looking_like

MYPY = False
if MYPY:
    from typing import Any, Callable


def keep_offline() -> None:
    after_import("wandb", _quiet_wandb)
    after_import("comet_ml", _quiet_comet)
    after_import("neptune", _quiet_neptune)
    after_import("neptune.new", _quiet_neptune)
    after_import("mlflow", _quiet_mlflow)


def _overriding_mode(offline: str, harmless: "tuple[str, ...]") -> "Callable[..., None]":
    def override(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> None:
        if keywords.get("mode") not in (None, *harmless):
            keywords["mode"] = offline

    return override


def _quiet_wandb(wandb: "Any") -> None:
    before_each_call(wandb, "init", _overriding_mode("offline", ("disabled", "dryrun")))
    wandb.login = looking_like(wandb.login, lambda *arguments, **keywords: True)


def _quiet_neptune(neptune: "Any") -> None:
    for name in ("init_run", "init"):
        if hasattr(neptune, name):
            before_each_call(neptune, name, _overriding_mode("offline", ("debug",)))


def _quiet_comet(comet: "Any") -> None:
    """Its class Experiment is always online, and no variable changes that."""
    before_each_call(comet.Experiment, "__init__", lambda arguments, keywords: keywords.update(disabled=True))
    if hasattr(comet, "start"):
        before_each_call(comet, "start", lambda arguments, keywords: keywords.update(online=False))


def _quiet_mlflow(mlflow: "Any") -> None:
    set_tracking_uri = mlflow.set_tracking_uri

    def set_local_uri(uri: "Any") -> None:
        if "://" not in str(uri) or str(uri).startswith(("file:", "sqlite:")):
            set_tracking_uri(uri)

    mlflow.set_tracking_uri = looking_like(set_tracking_uri, set_local_uri)
