"""The threads that kernels run on.

They are Numba's. Its OpenMP layer binds to the same runtime as PyTorch, so the two share one pool
instead of spinning against each other. Kernels hand out work with `spread`, and not with `prange`,
which takes a second more to compile for each kernel.
"""

import math
import os
import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LEAST_SHARE_NS = 20_000
"""Less work than this does not repay waking a thread."""

_CONFIG: Any = numba.config
_CONFIG.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
_PROCESS, _LOCK = os.getpid(), threading.Lock()
_BYTES, _WORD = ir.IntType(8).as_pointer(), ir.IntType(64)
_TASK = ir.FunctionType(
    ir.VoidType(), [_WORD.as_pointer(), _WORD.as_pointer(), _WORD.as_pointer(), _BYTES]
)
"""What Numba's threads call: with a first number, a count, their step, and our data."""


def workers(work_ns: float = math.inf) -> int:
    """How many threads should share about this much work. PyTorch's count is the limit."""
    if work_ns < 2 * LEAST_SHARE_NS or os.getpid() != _PROCESS:  # a fork loses the threads
        return 1
    torch = sys.modules.get("torch")
    limit = torch.get_num_threads() if torch else math.inf
    return int(min(limit, _CONFIG.NUMBA_NUM_THREADS, work_ns / LEAST_SHARE_NS))


def pool() -> AbstractContextManager[Any]:
    """Hold this while kernels spread their work: Numba's own layer serves one caller at a time."""
    return _LOCK if _layer() == "workqueue" and os.getpid() == _PROCESS else nullcontext()


@cache
def _layer() -> str:
    """Start Numba's threads."""
    torch = sys.modules.get("torch")
    before = torch.get_num_threads() if torch else 0
    numba.get_num_threads()  # starts them, which overwrites the count that PyTorch reads
    if torch:
        torch.set_num_threads(before)
    return numba.threading_layer()


@numba.extending.register_jitable(forceinline=True)
def share(size: int, part: int, parts: int) -> tuple[int, int]:
    """The first and the end of one of `parts` even stretches of `range(size)`."""
    return size * part // parts, size * (part + 1) // parts


@intrinsic
def spread(typing: Any, function: Any, parts: Any, *arguments: Any) -> tuple[Any, Any]:
    """In a `jit.parallel` kernel: `function(part, parts, *arguments)`, each part on a thread."""
    given = types.StarArgTuple.from_types(arguments)
    kinds = (types.int64, types.int64, *map(types.unliteral, arguments))
    call = typing.resolve_function_type(function, kinds, {})

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        count = context.cast(builder, values[1], parts, types.int64)
        passed = zip(cgutils.unpack_tuple(builder, values[2]), arguments, kinds[2:], strict=True)
        fields = [_WORD(0), count, *(_lent(context, builder, *each) for each in passed)]
        data = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, fields))
        task = _task(context, builder.module, function, call, data.type)
        numbers = [cgutils.alloca_once_value(builder, n) for n in (_WORD(0), count, _WORD(1))]
        launch = cgutils.get_or_insert_function(
            builder.module,
            ir.FunctionType(ir.VoidType(), [_BYTES] * 5 + [_WORD] * 3),
            "numba_parallel_for",
        )
        pointers = [builder.bitcast(pointer, _BYTES) for pointer in (task, *numbers, data)]
        with builder.if_else(builder.icmp_signed(">", count, _WORD(1))) as (together, alone):
            with together:
                builder.call(launch, [*pointers, _WORD(0), _WORD(1), count])
            with alone:
                builder.call(task, [*numbers, pointers[-1]])
        failures = builder.load(cgutils.gep_inbounds(builder, data, 0, 0))
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", failures, _WORD(0))):
            context.call_conv.return_user_exc(builder, RuntimeError, ("a kernel's thread failed",))
        return context.get_dummy_value()

    return types.void(function, parts, given), generate


def _lent(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: Any, to: Any) -> ir.Value:
    """An argument for the threads. An array loses its reference count, which they would contest."""
    if not isinstance(kind, types.Array):
        return context.cast(builder, value, kind, to)
    array = context.make_array(kind)(context, builder, value)
    array.meminfo = cgutils.get_null_value(array.meminfo.type)
    return array._getvalue()


def _task(context: Any, module: ir.Module, function: Any, call: Any, layout: ir.Type) -> ir.Value:
    """A `_TASK` that calls the function. Its data is a flag for failure, and the arguments."""
    convention, kinds = context.call_conv, (types.int64, types.voidptr)
    body = ir.Function(
        module, convention.get_function_type(types.void, kinds), module.get_unique_name("part")
    )
    builder = ir.IRBuilder(body.append_basic_block())
    part, data = convention.decode_arguments(builder, kinds, body)
    _, *arguments = cgutils.unpack_tuple(
        builder, builder.load(builder.bitcast(data, layout)), len(layout.pointee)
    )
    context.get_function(function, call)(builder, [part, *arguments])
    convention.return_native_none(builder)

    task = ir.Function(module, _TASK, module.get_unique_name("task"))
    builder = ir.IRBuilder(task.append_basic_block())
    first, count, _, data = task.args
    with cgutils.for_range(builder, builder.load(count)) as loop:
        part = builder.add(builder.load(first), loop.index)
        status, _ = convention.call_function(builder, body, types.void, kinds, [part, data])
        with cgutils.if_unlikely(builder, status.is_error):
            builder.store(_WORD(1), builder.bitcast(data, _WORD.as_pointer()))
    builder.ret_void()
    body.linkage = task.linkage = "internal"
    task.attributes.add("noinline")
    return task
