"""Counting the updates of torch, JAX and TensorFlow, and seeing on which device they are made."""

import sys

from . import tally
from .hooks import after_import, before_each_call, for_each_subclass, looking_like
from .tally import counts, inside

MYPY = False
if MYPY:
    from typing import Any, Callable

_LEARNS = "_rldoctor_learns"  # set on a compiled function that took a gradient while it was traced
_SMALLEST_RESULT = "_rldoctor_smallest_result"
_TENSORFLOW_FUNCTIONS = (
    "tensorflow.python.eager.polymorphic_function.polymorphic_function",
    "tensorflow.python.eager.def_function",  # before 2.11
)
_COMPILERS = {
    "jax._src.interpreters.mlir": "lower_jaxpr_to_module",
    "tensorflow.python.framework.func_graph": "func_graph_from_py_func",
    "torch._dynamo.convert_frame": "_compile",
}


def count_updates() -> None:
    after_import("torch", _observe_torch)
    after_import("jax._src.api", _observe_jax)
    after_import("jax", _observe_pmap)
    after_import("tensorflow.python.eager.backprop", _observe_gradient_tape)
    after_import("tensorflow.python.client.session", _observe_session)
    for name in _TENSORFLOW_FUNCTIONS:
        after_import(name, _observe_tensorflow_function)
    for name in _COMPILERS:
        after_import(name, lambda module: before_each_call(module, _COMPILERS[module.__name__], _on_compilation))


def _on_compilation(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> None:
    counts.compilations += 1


def _look_if_nothing_steps() -> None:
    """A learner may have its environments in other processes, or inside its compiled code."""
    if not counts.steps and counts.compiled_calls + counts.gradients <= 1:
        inside.look()
        counts.next_look = 0


def _note_device(name: str) -> None:
    """Work on a GPU outranks work on the CPU, which a run on a GPU does as well."""
    if counts.device in (None, "cpu"):
        counts.device = name


def device_in_use() -> "str | None":
    """Where no update has shown the device, a card that holds torch's tensors is the best sign."""
    cuda = sys.modules.get("torch.cuda")
    if counts.device is None and getattr(cuda, "_initialized", False):
        return "cuda"
    return counts.device


# ---- torch ----


def _observe_torch(torch: "Any") -> None:
    for_each_subclass(torch.optim.Optimizer, _observe_optimiser)
    before_each_call(torch.autograd, "backward", _on_torch_gradient)
    before_each_call(torch.autograd, "grad", _on_torch_gradient)
    if hasattr(torch.cuda, "CUDAGraph"):
        before_each_call(torch.cuda.CUDAGraph, "replay", _on_graph_replay)


def _observe_optimiser(optimiser: "Any") -> None:
    step = vars(optimiser).get("step")
    if isinstance(step, type(count_updates)) and not hasattr(step, "_rldoctor_counts"):
        wrapper = looking_like(step, _counted_update(step))
        wrapper._rldoctor_counts = True
        optimiser.step = wrapper


def _counted_update(step: "Callable[..., Any]") -> "Callable[..., Any]":
    counts, inside = tally.counts, tally.inside  # the wrapper uses no global, so that it can be pickled

    def counted_update(*arguments: "Any", **keywords: "Any") -> "Any":
        if inside.optimiser:
            return step(*arguments, **keywords)
        inside.optimiser = True
        try:
            result = step(*arguments, **keywords)
        finally:
            inside.optimiser = False
        counts.updates += 1
        if counts.updates <= 8:  # an actor and its critics each have an optimiser
            groups = getattr(arguments[0], "param_groups", [])
            size = sum(weights.numel() for group in groups for weights in group.get("params", []))
            counts.parameters = max(counts.parameters, size)
        return result

    return counted_update


def _on_torch_gradient(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> None:
    counts.gradients += 1
    _look_if_nothing_steps()
    if counts.device in (None, "cpu"):
        loss = arguments[0]
        _note_device(str((loss[0] if isinstance(loss, (list, tuple)) else loss).device))


def _on_graph_replay(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> None:
    counts.compiled_calls += 1


# ---- Compiled functions, of JAX and of TensorFlow ----


def _call_compiled(function: "Any", call: "Callable[..., Any]", arguments: "Any", keywords: "Any") -> "Any":
    _look_if_nothing_steps()
    inside.compiled_function = function
    try:
        learns = _LEARNS in vars(function)
        result = _call_learning(call, arguments, keywords) if learns else call(*arguments, **keywords)
    finally:
        inside.compiled_function = None
    counts.compiled_calls += 1
    if _LEARNS in vars(function):
        counts.updates += 1
    return result


def _call_learning(call: "Callable[..., Any]", arguments: "Any", keywords: "Any") -> "Any":
    """The profiler knows an update by this frame on the stack."""
    return call(*arguments, **keywords)


def _on_traced_gradient(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> None:
    if inside.compiled_function is None:
        counts.gradients += 1
    else:
        vars(inside.compiled_function)[_LEARNS] = True


# ---- JAX ----


class _Jitted:
    """It stands for what jax.jit gave. That is called from C++, so there is no function inside it to wrap."""

    def __init__(self, function: "Any") -> None:
        looking_like(function, self)
        self._rldoctor_function = function
        self.__wrapped__ = getattr(function, "__wrapped__", function)
        for name in ("lower", "trace"):  # protocols look for these without asking __getattr__
            if hasattr(function, name):
                setattr(self, name, _tracing_for(self, getattr(function, name)))

    def __call__(*arguments: "Any", **keywords: "Any") -> "Any":  # the function may have a keyword called self
        self, arguments = arguments[0], arguments[1:]
        if inside.compiled_function is not None:
            if _LEARNS in vars(self):  # it was traced earlier, and takes no gradient that we could see now
                vars(inside.compiled_function)[_LEARNS] = True
            return self._rldoctor_function(*arguments, **keywords)
        _look_at_the_last_update()
        result = _call_compiled(self, self._rldoctor_function, arguments, keywords)
        if _LEARNS in vars(self):
            _keep_a_sign_of_the_update(self, result)
        _look_at_the_last_update()
        if counts.device is None or (counts.device == "cpu" and counts.compiled_calls % 64 == 0):
            _note_jax_device(result)
        return result

    def __get__(self, instance: "Any", owner: "Any" = None) -> "Any":
        return self if instance is None else sys.modules["types"].MethodType(self, instance)

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_rldoctor_function"), name)

    def __repr__(self) -> str:
        return repr(self._rldoctor_function)

    def __reduce__(self) -> "tuple[Any, ...]":
        return sys.modules["operator"].getitem, ([self._rldoctor_function], 0)


def _tracing_for(function: _Jitted, trace: "Callable[..., Any]") -> "Callable[..., Any]":
    def traced(*arguments: "Any", **keywords: "Any") -> "Any":
        outer, inside.compiled_function = inside.compiled_function, function
        try:
            return trace(*arguments, **keywords)
        finally:
            inside.compiled_function = outer

    return traced


def _observe_jax(api: "Any") -> None:
    api.jit = _giving_counted_functions(api.jit)
    before_each_call(api.ad, "linearize", _on_traced_gradient)


def _observe_pmap(jax: "Any") -> None:
    jax.pmap = _giving_counted_functions(jax.pmap)


def _giving_counted_functions(transform: "Callable[..., Any]") -> "Callable[..., Any]":
    def counted_transform(*arguments: "Any", **keywords: "Any") -> "Any":
        result = transform(*arguments, **keywords)
        if str(sys._getframe(1).f_globals.get("__name__")).startswith(("jax.", "jaxlib.")):
            return result  # JAX's own operations are jitted too, and they are no sign of progress
        if hasattr(result, "lower"):
            return _Jitted(result)
        if not arguments and "fun" not in keywords:  # as in @jax.jit(static_argnums=0)
            return _giving_counted_functions(result)
        return result

    return looking_like(transform, counted_transform)  # type: ignore[no-any-return]


def _keep_a_sign_of_the_update(function: _Jitted, result: "Any") -> None:
    """Keep one array of the result, by which to tell when the update ends. The smallest costs the run no memory."""
    jax = sys.modules["jax"]
    try:
        arrays = jax.tree_util.tree_leaves(result)
        if _SMALLEST_RESULT not in vars(function):
            sizes = [array.size for array in arrays]
            vars(function)[_SMALLEST_RESULT] = sizes.index(min(sizes))
        smallest = arrays[vars(function)[_SMALLEST_RESULT]]
        if not isinstance(smallest, jax.core.Tracer):  # JAX counts a tracer that is kept as a leak
            inside.last_update = smallest
    except Exception:  # the result holds no array
        return


def _look_at_the_last_update() -> None:
    """JAX returns from an update before it is done, and the program waits for it on whichever line next needs it.

    Only the thread that made the update may ask. is_ready() on a deleted array crashes the process, and the program
    could delete it under another thread.
    """
    array = inside.last_update  # type: Any
    if array is None:
        return
    try:
        is_done = array.is_deleted() or array.is_ready()
    except Exception:  # an old JAX cannot tell
        is_done = True
    if is_done:
        inside.last_update = None
    counts.updating_at_step = None if is_done else counts.steps


def _note_jax_device(result: "Any") -> None:
    try:
        array = sys.modules["jax"].tree_util.tree_leaves(result)[0]
        device = min(array.devices(), key=lambda each: each.id) if hasattr(array, "devices") else array.device()
    except Exception:  # the result is a tracer, or holds no array
        return
    _note_device("cuda:{}".format(device.id) if device.platform == "gpu" else device.platform)


# ---- TensorFlow ----


def _observe_gradient_tape(backprop: "Any") -> None:
    def on_gradient(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> None:
        _on_traced_gradient(arguments, keywords)
        _note_tensorflow_device()

    before_each_call(backprop.GradientTape, "gradient", on_gradient)


def _note_tensorflow_device() -> None:
    """TensorFlow takes the first GPU that it can see. Asking it for the list would start its devices too early."""
    context = sys.modules["tensorflow.python.eager.context"].context()
    if context._context_devices:
        _note_device("cuda:0" if context._num_gpus else "cpu")


def _observe_tensorflow_function(module: "Any") -> None:
    call = module.Function.__call__
    if hasattr(call, "_rldoctor_counts"):
        return

    def counted_call(*arguments: "Any", **keywords: "Any") -> "Any":
        if inside.compiled_function is not None:
            return call(*arguments, **keywords)
        return _call_compiled(arguments[0], call, arguments, keywords)

    module.Function.__call__ = looking_like(call, counted_call)
    module.Function.__call__._rldoctor_counts = True


def _applies_gradients(operation: "Any") -> bool:
    """An optimiser's steps, such as ApplyAdam, lie a few groups down. The answer is kept on the object."""
    if not hasattr(operation, "_rldoctor_learns"):
        level, learns = [operation], False
        for _ in range(5):
            learns = learns or any("Apply" in member.type for member in level)
            level = list({earlier for member in level for earlier in member.control_inputs})
        operation._rldoctor_learns = learns
    return bool(operation._rldoctor_learns)


def _observe_session(session: "Any") -> None:
    """In TensorFlow 1, an update is a run that fetches an optimiser's operation."""

    def on_run(arguments: "tuple[Any, ...]", keywords: "dict[str, Any]") -> None:
        counts.compiled_calls += 1
        fetches = arguments[1] if arguments[1:] else keywords["fetches"]
        for fetch in session.nest.flatten(fetches):
            if isinstance(fetch, session.ops.Operation) and _applies_gradients(fetch):
                counts.updates += 1
                break
        _look_if_nothing_steps()
        if counts.device is None:
            kinds = [device.device_type for device in arguments[0].list_devices()]
            _note_device("cuda:0" if "GPU" in kinds else "cpu")

    before_each_call(session.BaseSession, "run", on_run)
