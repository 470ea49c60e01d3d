"""The variables that may bear on a failure, as remedies to try."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from rldoctor.base.text.reading import peek
from rldoctor.matrices.signature_files import Signature
from rldoctor.model.failure import Failure
from rldoctor.model.findings import Remedy

# Each of these matters only to a program that has imported one of its readers.
_READERS = {
    "MUJOCO_": ("mujoco", "dm-control", "robosuite"),
    "SDL_": ("pygame",),
    "MPLBACKEND": ("matplotlib",),
    "QT_": ("pyqt", "pyside", "opencv"),
    "XLA_PYTHON_": ("jax",),
    "TF_": ("tensorflow",),
}
# They hide a fault, or give up the GPU.
_NEVER_SET = re.compile(
    r"KMP_DUPLICATE_LIB_OK|\w+_VISIBLE_DEVICES|JAX_PLATFORM\w*|PROTOCOL_BUFFERS_\w+|CUDA_LAUNCH_BLOCKING|TORCHDYNAMO_DISABLE"
    r"|\w*(DEBUG|VERBOSE|LOG|TRACE|FULL_ERROR|IGNORE|SUPPRESS|DISABLE|SKIP|ALLOW|UNSAFE|NO_VERIFY|NO_WEIGHTS|DSA)\w*"
)
_NEVER_UNSET = re.compile(
    r"PATH|HOME|USER|LANG|PWD|TMPDIR|DISPLAY|VIRTUAL_ENV|CONDA_\w+|\w*(KEY|TOKEN|SECRET|PROXY)\w*"
)
_NAME = r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+"  # capitals with at least one underscore, such as MUJOCO_GL
_PRESCRIBED = re.compile(rf"\b({_NAME})[`'\"]?(?:=| to )[`'\"]?([\w.:/-]*\w)")  # "NAME=value" or "NAME to value"
_WITH_THREAD_POOLS = ("torch", "numpy", "scipy", "scikit-", "numba")  # of OpenMP or of a BLAS
_MOST_READ_BY_PACKAGES = 3


def prescribed_by(signature: Signature, imported: Collection[str], prefix: str) -> Iterator[Remedy]:
    for alternative in signature.settings:
        if alternative == "xvfb-run":
            if shutil.which("Xvfb"):
                yield Remedy(virtual_display=True)
            continue
        settings = [_completed(word.format(prefix=prefix)) for word in alternative.split()]
        if not _is_read(settings[0], imported):
            continue
        changing = tuple(setting for setting in settings if _changes_something(setting))
        if changing:
            yield Remedy(variables=changing)


def named_by_the_error(failure: Failure) -> Iterator[Remedy]:
    """Yield the values that its message asks for, and then the user's own variables that it names, to be unset."""
    message = " ".join([*(raised.message for raised in failure.chain), failure.last_words])
    for name, value in dict.fromkeys(_PRESCRIBED.findall(message)):
        if not _NEVER_SET.fullmatch(name) and _changes_something(f"{name}={value}") and not value.isupper():
            yield Remedy(variables=(f"{name}={value}",))
    for name in dict.fromkeys(re.findall(_NAME, message)):
        if _may_be_unset(name):
            yield Remedy(variables=(name,))


def for_a_stalled_worker(failure: Failure) -> Iterator[Remedy]:
    """Yield one thread for each process, where a forked worker waits for the pool of threads that its parent had."""
    waits_in = failure.distributions[0] if failure.distributions else ""
    settings = thread_settings("1", os.environ)
    if failure.is_in_forked_worker and waits_in.startswith(_WITH_THREAD_POOLS) and settings:
        yield Remedy(variables=settings)


def thread_settings(threads: str, variables: Mapping[str, str]) -> tuple[str, ...]:
    """Give the settings that hold the numerical libraries to that many threads, or none if they are held already."""
    # torch prefers MKL's variable, and NumPy OpenBLAS's, so those have to follow where they are set.
    names = ["OMP_NUM_THREADS"]
    names += [name for name in ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS") if name in variables]
    if all(variables.get(name) == threads for name in names):
        return ()
    return tuple(f"{name}={threads}" for name in names)


def read_on_the_failures_path(failure: Failure) -> Iterator[Remedy]:
    """Yield the user's own variables that the failing packages' files mention, to be unset."""
    names: list[str] = []
    for frame in reversed(failure.frames):
        if frame.origin == "package":
            quoted = re.findall(rf"['\"]({_NAME})['\"]", peek(Path(frame.file)))
            names += [name for name in quoted if _may_be_unset(name)]
    for name in list(dict.fromkeys(names))[:_MOST_READ_BY_PACKAGES]:
        yield Remedy(variables=(name,))


def _completed(setting: str) -> str:
    """Return the setting in full: a folder for a search path goes in front of those that are there."""
    name, equals, _ = setting.partition("=")
    present = os.environ.get(name)
    if equals and name.endswith("_LIBRARY_PATH") and present:
        return f"{setting}{os.pathsep}{present}"
    return setting


def _is_read(setting: str, imported: Collection[str]) -> bool:
    for start, readers in _READERS.items():
        if setting.startswith(start):
            return any(name.startswith(readers) for name in imported)
    return True


def _changes_something(setting: str) -> bool:
    name, equals, value = setting.partition("=")
    if not equals:  # a bare name asks for it to be unset
        return name in os.environ
    return os.environ.get(name) != value


def _may_be_unset(name: str) -> bool:
    return name in os.environ and not _NEVER_UNSET.fullmatch(name) and not name.startswith("RLDOCTOR_")
