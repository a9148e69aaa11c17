"""What `vectors.py` writes LLVM code with.

Vectors have 16 lanes everywhere. LLVM maps one onto a register of AVX-512, two of AVX2 or four of
NEON, so only the number that stay in registers depends on the processor.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from llvmlite import ir
from llvmlite.ir import Value
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

LANES = 16
_FEATURES = getattr(config, "CPU_FEATURES", None)
AVX512 = "+avx512f" in (codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES)
PANEL = 4 * LANES if AVX512 else LANES
"""The most columns of a matrix product that are summed in registers at once."""

I32, I64 = ir.IntType(32), ir.IntType(64)
FLOATS, INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(I32, LANES)
Operands = tuple[list[Value], Value]


class Code:
    """An IR builder with vector operations, and an intrinsic's arguments as pointers and int64."""

    def __init__(
        self, context: Any, builder: ir.IRBuilder, signature: Any, values: list[Value]
    ) -> None:
        self.ir = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def at(self, pointer: Value, index: Value | int) -> Value:
        return self.ir.gep(pointer, [I64(index) if isinstance(index, int) else index])

    def row(self, matrix: Value, index: Value, width: Value) -> Value:
        return self.at(matrix, self.ir.mul(index, width))

    def index(self, indices: Value, place: Value) -> Value:
        return self.ir.sext(self.ir.load(self.at(indices, place)), I64)

    def load(self, pointer: Value, kind: ir.Type = FLOATS) -> Value:
        return self.ir.load(self.ir.bitcast(pointer, kind.as_pointer()), align=1)

    def store(self, vector: Value, pointer: Value) -> None:
        self.ir.store(vector, self.ir.bitcast(pointer, vector.type.as_pointer()), align=1)

    def splat(self, value: Value, lanes: int = LANES) -> Value:
        first = self.ir.insert_element(ir.VectorType(value.type, lanes)(None), value, I32(0))
        return self.ir.shuffle_vector(first, first, ir.VectorType(I32, lanes)(None))

    def call(self, name: str, *values: Value) -> Value:
        kind = ir.FunctionType(values[0].type, [value.type for value in values])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, name), values)

    def count(self, mask: Value) -> Value:
        bits = self.ir.zext(self.ir.bitcast(mask, ir.IntType(mask.type.count)), I64)
        return self.call("llvm.ctpop.i64", bits)

    def greater(self, a: Value, b: Value) -> Value:
        return self.ir.fcmp_ordered(">", a, b)

    def variable(self, value: Value) -> Value:
        return cgutils.alloca_once_value(self.ir, value)

    def loop(self, start: Value, stop: Value, step: int = 1) -> AbstractContextManager[Any]:
        return cgutils.for_range_slice(self.ir, start, stop, I64(step))

    def fold(self, top: Value, rows: Value, width: Value, combine: Callable[..., Value]) -> Value:
        """Combine the vector at `top` with those below it in a matrix."""
        total = self.variable(self.load(top))
        with self.loop(I64(1), rows) as (index, _):
            vector = self.load(self.row(top, index, width))
            self.ir.store(combine(self.ir.load(total), vector), total)
        return self.ir.load(total)

    def keep_rolled(self, back_edge: Value) -> None:
        """Unrolling a loop that already fills the registers would spill them."""
        option = self.ir.module.add_metadata(["llvm.loop.unroll.disable"])
        node = self.ir.module.add_metadata([back_edge.parent.name, option])
        node.operands = (node, option)  # a loop's metadata begins with itself
        back_edge.set_metadata("llvm.loop", node)

    def clamped(self, first: Value, stop: Value, n: int) -> list[Value]:
        """n indices from `first`. Those past the end repeat the last, and so repeat its work."""
        last = self.ir.sub(stop, I64(1))
        return [self.call("llvm.smin.i64", self.ir.add(first, I64(i)), last) for i in range(n)]

    def panels(self, columns: Value) -> Iterator[int]:
        """Write one branch for each panel width, and yield that width in vectors."""
        done = self.ir.append_basic_block()
        switch = self.ir.switch(columns, done)
        for vectors in range(1, PANEL // LANES + 1):
            block = self.ir.append_basic_block()
            switch.add_case(I64(vectors * LANES), block)
            self.ir.position_at_end(block)
            yield vectors
            self.ir.branch(done)
        self.ir.position_at_end(done)

    def accumulate(
        self, targets: list[Value], vectors: int, steps: Value, operands: Callable[..., Operands]
    ) -> None:
        """Add outer products to the target rows. `operands(step)` points at a column and a row."""
        places = [[self.at(target, v * LANES) for v in range(vectors)] for target in targets]
        sums = [[self.variable(self.load(place)) for place in row] for row in places]
        with self.loop(I64(0), steps) as (step, _):
            scalars, row = operands(step)
            right = [self.load(self.at(row, v * LANES)) for v in range(vectors)]
            for scalar, totals in zip(scalars, sums, strict=True):
                left = self.splat(self.ir.load(scalar))
                for vector, total in zip(right, totals, strict=True):
                    new = self.call("llvm.fmuladd.v16f32", left, vector, self.ir.load(total))
                    self.ir.store(new, total)
            body = self.ir.block
        self.keep_rolled(body.terminator)
        for row, totals in zip(places, sums, strict=True):
            for place, total in zip(row, totals, strict=True):
                self.store(self.ir.load(total), place)


def emitted(result: types.Type) -> Callable[..., Any]:
    """Make `write(code, *arguments)`, which writes IR, callable from kernels without `code`."""

    def decorate(write: Callable[..., Value | None]) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
            kinds, values = signature.args[0].types, cgutils.unpack_tuple(builder, values[0])
            code = Code(context, builder, result(*kinds), values)
            return write(code, *code.arguments) or context.get_dummy_value()

        def typed(_: Any, *arguments: types.Type) -> tuple[Any, Any]:
            return result(types.StarArgTuple.from_types(arguments)), generate

        typed.__name__, typed.__doc__ = write.__name__, write.__doc__
        return intrinsic(typed)

    return decorate
