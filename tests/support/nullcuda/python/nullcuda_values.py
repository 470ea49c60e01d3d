"""Right values on the null device.

Each operation first runs through torch's real CUDA code, which checks it, allocates its results and launches kernels
that do nothing. The same operation on the CPU is then queued on the stream, as a host function over the same raw
addresses. So a graph captures and replays it as it would a kernel, and it keeps no tensor alive.
"""

import ctypes
import itertools
import threading
import traceback

import torch
from nullcuda import library
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

aten = torch.ops.aten
_CPU = torch.device("cpu")
_ALIAS = ctypes.c_size_t.in_dll(library, "nullcuda_alias").value
_DEVICE_ASSERT = 710
_COPIES = {aten.copy_, aten._to_copy}
_NO_KERNEL = {
    aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided, aten.resize_, aten.set_,
    aten._unsafe_view, aten._local_scalar_dense, aten.record_stream, aten.is_pinned,
}  # fmt: skip
_kernels, _numbers = {}, itertools.count(1)


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def _run_kernel(number):
    kernel, captured = _kernels[number]
    if not captured:
        del _kernels[number]
    try:
        with torch._C._DisableTorchDispatch(), torch.no_grad():
            kernel()
    except Exception:
        traceback.print_exc()
        ctypes.c_int.in_dll(library, "nullcuda_fault").value = _DEVICE_ASSERT


def _stream():
    return ctypes.c_void_p(torch._C._cuda_getCurrentRawStream(0))


def _queue(kernel):
    number = next(_numbers)
    _kernels[number] = kernel, torch.cuda.is_current_stream_capturing()
    library.cudaLaunchHostFunc(_stream(), _run_kernel, ctypes.c_void_p(number))


def _on_host(value):
    """For a tensor on the device, one over the same bytes. A kernel's other arguments are fixed at its launch."""
    if isinstance(value, torch.device):
        return _CPU
    if not isinstance(value, torch.Tensor):
        return value
    if not value.is_cuda:
        return value.detach().clone()
    if not value.numel():
        return torch.empty(value.shape, dtype=value.dtype)
    storage = value.untyped_storage()
    memory = (ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr() + _ALIAS)
    raw = torch.frombuffer(memory, dtype=torch.uint8).untyped_storage()
    return torch.empty(0, dtype=value.dtype).set_(raw, value.storage_offset(), value.shape, value.stride())


def _leaves(tree):
    return tree_flatten(tree)[0]


def _tensors(tree):
    return [leaf for leaf in _leaves(tree) if isinstance(leaf, torch.Tensor)]


def _copy(target, source):
    alike = target.dtype == source.dtype and target.shape == source.shape
    if alike and target.is_contiguous() and source.is_contiguous():
        return  # torch made it with cudaMemcpyAsync, which is real
    to, origin = _on_host(target) if target.is_cuda else target.detach(), _on_host(source)
    _queue(lambda: to.copy_(origin))
    if not target.is_cuda:
        library.nullcuda_settle(_stream())


def _compute(operation, arguments, keywords, result):
    arguments, keywords = tree_map(_on_host, (arguments, keywords))
    mutates = operation._schema.is_mutable
    outputs = [] if mutates else _leaves(tree_map(_on_host, result))

    def kernel():
        for output, value in zip(outputs, _leaves(operation(*arguments, **keywords)), strict=False):
            if isinstance(output, torch.Tensor):
                output.copy_(value)

    _queue(kernel)


def _shaped_by_values(operation, arguments):
    if operation.overloadpacket is aten.index:
        return any(index.dtype in (torch.bool, torch.uint8) for index in _tensors(arguments[1]))
    return bool({torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(operation.tags))


class Values(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        keywords, family = keywords or {}, operation.overloadpacket
        result = operation(*arguments, **keywords)
        if operation.is_view or family in _NO_KERNEL or torch.Tag.inplace_view in operation.tags:
            return result
        if not any(tensor.is_cuda for tensor in _tensors((arguments, keywords, result))):
            return result
        if family in _COPIES:
            _copy(result, arguments[family is aten.copy_])
        elif _shaped_by_values(operation, arguments):
            raise NotImplementedError(f"nullcuda cannot compute {operation}: the host would need its values")
        else:
            _compute(operation, arguments, keywords, result)
        return result


def start():
    """In this thread, and in every one that starts later. Autograd's threads inherit it."""
    Values().__enter__()
    bootstrap = threading.Thread._bootstrap_inner

    def with_values(thread):
        with Values():
            bootstrap(thread)

    threading.Thread._bootstrap_inner = with_values
