"""Sampling where the training thread is. The doctor makes shares of the time from this and from the timed steps.

A sample needs the interpreter's lock, and so lands where that is next let go. That would hide a quick simulator, which
is why steps are timed exactly and samples only divide the rest. Python is also asked to hand the lock over sooner.
"""

import _thread
import os
import sys
import time

from . import record, tally
from .tally import counts

MYPY = False
if MYPY:
    from typing import Any

    Stack = tuple[tuple[str, int, str], ...]

# Each sample costs the run time. A short run needs many a second, and a long one does not, so the interval grows.
_FIRST_INTERVAL, _INTERVAL_GROWTH, _LAST_INTERVAL = 0.011, 0.0002, 0.053  # odd, to keep out of step with the program
_MOST_STACKS, _MOST_SITES = 1500, 16
_USUAL_SWITCH_INTERVAL, _QUICK_SWITCH_INTERVAL = 0.005, 0.0001
_DEEPEST_STACK = 60
_FRAMEWORKS = ("/torch/", "/jax/", "/jaxlib/", "/tensorflow/", "/keras/", "/tf_keras/", "/flax/", "/optax/", "/haiku/")
_COMPILING = (
    "/jax/_src/compiler.py",
    "/jax/_src/interpreters/mlir.py",
    "/jax/_src/interpreters/partial_eval.py",
    "/torch/_dynamo/convert_frame.py",
    "/tensorflow/python/framework/func_graph.py",
    "/numba/core/compiler",
)
_GRADIENTS = ("/torch/autograd/__init__.py", "/torch/optim/", "/tensorflow/python/eager/backprop.py", "/optimizers/")
_WAITING = (
    "/threading.py",
    "/selectors.py",
    "/queue.py",
    "/concurrent/futures/_base.py",
    "/concurrent/futures/thread.py",
    "/multiprocessing/connection.py",
    "/ray/_private/worker.py",
)
# From the weakest sign to the strongest. The strongest on a stack names its sample.
_PLAIN, _WAITS, _BESIDE_UPDATE, _NETWORK, _BEHIND_UPDATE, _GRADIENT, _COMPILES, _DRAWS, _STEPS = range(9)
_KINDS = ("plain", "waiting", "beside", "network", "behind", "gradient", "compiling", "environment", "environment")
_WHILE_UPDATING = {_PLAIN: _BESIDE_UPDATE, _NETWORK: _BEHIND_UPDATE}
_OURS = {"counted_step": _STEPS, "uncounted_reset": _STEPS, "timed_render": _DRAWS, "counted_update": _GRADIENT}
# Taken now, before gevent or a test can replace them.
_sleep, _now, _start_thread, _thread_id = time.sleep, time.perf_counter, _thread.start_new_thread, _thread.get_ident
_kinds_of_files = {}  # type: dict[str, int]
_state = {}  # type: dict[str, Any]


def stand_by() -> None:
    tally.Inside.look = _look  # type: ignore[method-assign, assignment]
    record.after_fork.append(_after_fork)
    record.before_saving.append(_publish)


def _after_fork() -> None:
    _state.clear()
    if round(sys.getswitchinterval(), 4) == _QUICK_SWITCH_INTERVAL:
        sys.setswitchinterval(_USUAL_SWITCH_INTERVAL)


def _look(_: object) -> None:
    """This is called at the first step, and at ever longer intervals after it, in the thread that steps."""
    counts.next_look = min(2 * counts.steps + 1, counts.steps + 5000)
    try:
        is_first = not _state
        if is_first or (counts.first_step_began and not _state["step_sites"]):  # the profile starts at the first step
            _state.update(began=_now(), thread=_thread_id(), samples={}, step_sites=set(), last_compiled=0.0)
            _state["compilations_before"] = counts.compilations
        if counts.first_step_began and len(_state["step_sites"]) < _MOST_SITES:
            _state["step_sites"].add(_stack_of(sys._getframe(2))[1])
        if is_first:
            record.wake()
            if not _is_a_vector_worker():  # its owner's profile has its time
                _start_thread(_sample, ())
        elif _state["thread"] not in sys._current_frames():  # the thread that stepped first only warmed up
            _state["thread"] = _thread_id()
    except Exception:  # the run is the user's, and goes on without a profile
        pass


def _is_a_vector_worker() -> bool:
    for file, _, function in _stack_of(sys._getframe())[1]:
        if function.endswith("worker") and ("vec_env" in file or "vector" in file):
            return True
    return False


def _sample() -> None:
    last = began = _now()
    timed_before = _timed_seconds()
    given_to_steps = given_to_the_rest = 0.0
    interval = _FIRST_INTERVAL
    while not record.facts["ended"]:
        _sleep(interval)
        interval = min(interval + _INTERVAL_GROWTH, _LAST_INTERVAL)
        frames = sys._current_frames()
        kind, stack = _stack_of(frames.pop(_state["thread"], None))
        del frames[_thread_id()]
        if kind == _WAITS:
            kind, stack = _work_of_a_learner_thread(frames) or (kind, stack)
        _choose_switch_interval(frames)
        del frames  # they must not keep the program's objects alive
        if counts.updating_at_step == counts.steps:
            kind = _WHILE_UPDATING.get(kind, kind)
        now = _now()
        if kind == _COMPILES:
            _state["last_compiled"] = now
        if kind >= _DRAWS:
            given_to_steps += _add(kind, stack, now - last)
        else:
            # This sample stands for the time since the last such one, less the steps, which it may have waited for.
            timed = _timed_seconds() - timed_before
            given_to_the_rest += _add(kind, stack, now - began - timed - given_to_the_rest)
            given_to_steps += _add(_STEPS, next(iter(list(_state["step_sites"])), ()), timed - given_to_steps)
        last = now


def _work_of_a_learner_thread(other_frames: "dict[int, Any]") -> "tuple[int, Stack] | None":
    """While the stepping thread waits, the time goes to what a thread that takes gradients is doing."""
    learners = _state.setdefault("learner_threads", set())
    learners.intersection_update(other_frames)  # the number of a thread that ended is given to another
    works = []
    for thread, frame in other_frames.items():
        kind, stack = _stack_of(frame)
        if kind == _GRADIENT:
            learners.add(thread)
        # A learner that waits for a future has handed its work on. One that waits for anything else has none.
        is_idle = kind == _WAITS and not (frame.f_back and frame.f_back.f_code.co_name == "result")
        if thread in learners and not is_idle and kind < _DRAWS:
            works.append((kind, stack))
    return max(works, default=None)


def _timed_seconds() -> float:
    return counts.environment_seconds - counts.rendering_in_steps_seconds + counts.rendering_seconds


def _add(kind: int, stack: "Stack", seconds: float) -> float:
    if seconds <= 0:
        return 0.0
    samples, key = _state["samples"], (kind, stack)
    if key not in samples and len(samples) >= _MOST_STACKS:
        key = (kind, stack[:3])
    samples[key] = samples.get(key, 0.0) + seconds
    return seconds


def _choose_switch_interval(other_frames: "dict[int, Any]") -> None:
    """A short interval costs nothing while one thread works. Where several do, it would slow them, so it is undone."""
    positions = {thread: (id(frame.f_code), frame.f_lasti) for thread, frame in other_frames.items()}
    others_rest = positions == _state.get("positions")
    _state["positions"] = positions
    if round(sys.getswitchinterval(), 4) in (_USUAL_SWITCH_INTERVAL, _QUICK_SWITCH_INTERVAL):  # else the program chose
        sys.setswitchinterval(_QUICK_SWITCH_INTERVAL if others_rest else _USUAL_SWITCH_INTERVAL)


def _stack_of(frame: "Any") -> "tuple[int, Stack]":
    """Give what the stack is doing, and its frames outside the frameworks from the outermost to the innermost."""
    strongest, stack = _PLAIN, []
    while frame is not None:
        code = frame.f_code
        kind = _kind_of_file(code.co_filename)
        if frame.f_globals.get("__package__") == __package__:
            kind = _kind_of_our_frame(frame)
        elif kind == _PLAIN:
            stack.append((code.co_filename, frame.f_lineno or 0, code.co_name))
        elif kind == _WAITS and stack:  # every thread's stack begins in that module
            kind = _PLAIN
        strongest, frame = max(strongest, kind), frame.f_back
    return strongest, tuple(reversed(stack[-_DEEPEST_STACK:]))


def _kind_of_our_frame(frame: "Any") -> int:
    if frame.f_code.co_name == "_call_compiled":
        return _NETWORK
    return _GRADIENT if frame.f_code.co_name == "_call_learning" else _OURS.get(frame.f_code.co_name, _PLAIN)


def _kind_of_file(file: str) -> int:
    if file not in _kinds_of_files:
        path, kind = file.replace("\\", "/"), _PLAIN
        if "-packages/" in path and any(part in path.rpartition("-packages")[2][:14] for part in _FRAMEWORKS):
            kind = _GRADIENT if any(part in path for part in _GRADIENTS) else _NETWORK
        if any(part in path for part in _COMPILING):
            kind = _COMPILES
        if path.endswith(_WAITING):
            kind = _WAITS
        _kinds_of_files[file] = kind
    return _kinds_of_files[file]


def _publish() -> None:
    if not _state:
        return
    places = {}  # type: dict[tuple[str, int, str], int]

    def numbered(stack: "Any") -> "list[int]":
        return [places.setdefault(place, len(places)) for place in stack]

    samples = [(_KINDS[kind], numbered(stack), seconds) for (kind, stack), seconds in list(_state["samples"].items())]
    sites = [numbered(stack) for stack in list(_state["step_sites"])]
    torch = sys.modules.get("torch")
    record.facts["profile"] = {
        "seconds": _now() - _state["began"],
        "samples": samples,
        "step_sites": sites,
        "places": sorted(places, key=places.__getitem__),
        "last_compiled": max(_state["last_compiled"] - _state["began"], 0.0),
        "compilations": counts.compilations - _state["compilations_before"],
        "torch_threads": torch.get_num_threads() if torch and counts.gradients else None,
        "folder": os.getcwd(),
    }
