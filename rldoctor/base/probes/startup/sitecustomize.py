"""Python runs this as it starts, since its folder is on PYTHONPATH. It starts the observer, and then steps aside.

Every Python that the user's command starts gets here, so this file must parse on Python 2 as well.
"""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def start_observer():  # type: () -> None
    """The package is loaded under a name of its own, so that the program sees nothing else of rldoctor's."""
    name = "_rldoctor_observer"
    if name in sys.modules or sys.version_info < (3, 5) or "RLDOCTOR_OBSERVER" not in os.environ:
        return
    package = sys.modules[name] = type(sys)(name)
    package.__path__ = [os.path.join(os.path.dirname(HERE), "observer")]
    try:
        __import__(name + ".start")
        sys.modules[name + ".start"].start(os.environ["RLDOCTOR_OBSERVER"])
    except Exception:  # a fault of ours must not break the user's program
        if os.environ.get("RLDOCTOR_DEBUG"):
            __import__("traceback").print_exc()


def run_the_hidden_sitecustomize():  # type: () -> None
    """The user, or their system, may have a module of this name too."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)  # the import that is under way expects one


start_observer()
if __name__ == "sitecustomize":
    run_the_hidden_sitecustomize()
