# mypy: disable-error-code="no-untyped-def"
"""The kernels' innermost loops, written as LLVM vector code because Numba would not find them.

Vectors have 16 lanes everywhere. LLVM maps one onto a register of AVX-512, two of AVX2 or four of
NEON, so only the number that stay in registers depends on the processor. Arrays are contiguous,
and nothing here checks bounds.
"""

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

LANES = 16
_FEATURES = getattr(config, "CPU_FEATURES", None)
AVX512 = "+avx512f" in (codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES)
PANEL = 4 * LANES if AVX512 else LANES
"""The most columns of a matrix product that are summed in registers at once."""
KEYS_AT_ONCE = 8

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_I32, LANES)


class _Code:
    """An IR builder with vector operations, and an intrinsic's arguments as pointers and int64."""

    def __init__(self, context, builder, signature, values):
        self.ir = builder
        self.arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def at(self, pointer, index):
        return self.ir.gep(pointer, [_I64(index) if isinstance(index, int) else index])

    def row(self, matrix, index, width):
        return self.at(matrix, self.ir.mul(index, width))

    def index(self, indices, place):
        return self.ir.sext(self.ir.load(self.at(indices, place)), _I64)

    def load(self, pointer, kind=_FLOATS):
        return self.ir.load(self.ir.bitcast(pointer, kind.as_pointer()), align=1)

    def store(self, vector, pointer):
        self.ir.store(vector, self.ir.bitcast(pointer, vector.type.as_pointer()), align=1)

    def splat(self, value, lanes=LANES):
        first = self.ir.insert_element(ir.VectorType(value.type, lanes)(None), value, _I32(0))
        return self.ir.shuffle_vector(first, first, ir.VectorType(_I32, lanes)(None))

    def call(self, name, *values):
        kind = ir.FunctionType(values[0].type, [value.type for value in values])
        return self.ir.call(cgutils.get_or_insert_function(self.ir.module, kind, name), values)

    def count(self, mask):
        bits = self.ir.zext(self.ir.bitcast(mask, ir.IntType(mask.type.count)), _I64)
        return self.call("llvm.ctpop.i64", bits)

    def variable(self, value):
        return cgutils.alloca_once_value(self.ir, value)

    def loop(self, start, stop, step=1):
        return cgutils.for_range_slice(self.ir, start, stop, _I64(step))

    def clamped(self, first, stop, n):
        """n indices from `first`. Those past the end repeat the last, and so repeat its work."""
        last = self.ir.sub(stop, _I64(1))
        return [self.call("llvm.smin.i64", self.ir.add(first, _I64(i)), last) for i in range(n)]

    def panels(self, columns):
        """Write one branch for each panel width, and yield its (rows, vectors) of registers."""
        done = self.ir.append_basic_block()
        switch = self.ir.switch(columns, done)
        for vectors in range(1, PANEL // LANES + 1):
            block = self.ir.append_basic_block()
            switch.add_case(_I64(vectors * LANES), block)
            self.ir.position_at_end(block)
            yield (8 if AVX512 and vectors < 4 else 6), vectors
            self.ir.branch(done)
        self.ir.position_at_end(done)

    def accumulate(self, targets, vectors, steps, operands):
        """Add outer products to the target rows. `operands(step)` points at a column and a row."""
        places = [[self.at(target, v * LANES) for v in range(vectors)] for target in targets]
        sums = [[self.variable(self.load(place)) for place in row] for row in places]
        with self.loop(_I64(0), steps) as (step, _):
            scalars, row = operands(step)
            right = [self.load(self.at(row, v * LANES)) for v in range(vectors)]
            for scalar, totals in zip(scalars, sums, strict=True):
                left = self.splat(self.ir.load(scalar))
                for vector, total in zip(right, totals, strict=True):
                    new = self.call("llvm.fmuladd.v16f32", left, vector, self.ir.load(total))
                    self.ir.store(new, total)
        for row, totals in zip(places, sums, strict=True):
            for place, total in zip(row, totals, strict=True):
                self.store(self.ir.load(total), place)


def _emitted(result):
    """Make `write(code, *arguments)`, which writes IR, callable from kernels without `code`."""

    def decorate(write):
        def generate(context, builder, signature, values):
            kinds, values = signature.args[0].types, cgutils.unpack_tuple(builder, values[0])
            code = _Code(context, builder, result(*kinds), values)
            return write(code, *code.arguments) or context.get_dummy_value()

        def typed(_, *arguments):
            return result(types.StarArgTuple.from_types(arguments)), generate

        typed.__name__, typed.__doc__ = write.__name__, write.__doc__
        return intrinsic(typed)

    return decorate


@_emitted(types.void)
def add_products(code, out, features, weight, sources, targets, pairs, depth, width, columns):
    """`out[targets, :columns] += features[sources] @ weight[:, :columns]`, for distinct targets.

    Rows of `features` hold `depth` numbers; those of `out` and `weight` hold `width`.
    """
    for rows, vectors in code.panels(columns):
        with code.loop(_I64(0), pairs, rows) as (first, _):
            block = code.clamped(first, pairs, rows)
            inputs = [code.row(features, code.index(sources, pair), depth) for pair in block]
            outputs = [code.row(out, code.index(targets, pair), width) for pair in block]

            def operands(channel, inputs=inputs):
                return [code.at(row, channel) for row in inputs], code.row(weight, channel, width)

            code.accumulate(outputs, vectors, depth, operands)


@_emitted(types.void)
def add_outer_products(code, out, features, right, sources, targets, pairs, depth, width, columns):
    """`out[:, :columns] += features[sources].T @ right[targets, :columns]`; sizes as above."""
    for rows, vectors in code.panels(columns):
        with code.loop(_I64(0), depth, rows) as (first, _):
            block = code.clamped(first, depth, rows)

            def operands(pair, block=block):
                row = code.row(features, code.index(sources, pair), depth)
                scalars = [code.at(row, channel) for channel in block]
                return scalars, code.row(right, code.index(targets, pair), width)

            code.accumulate([code.row(out, i, width) for i in block], vectors, pairs, operands)


@_emitted(types.int64)
def compact(code, entries, size, values, places):
    """List the non-negative ones of `size` int32 entries and their places. Returns how many."""
    found, start = code.variable(_I64(0)), _I64(0)

    def append(value, place, count):
        end = code.ir.load(found)
        code.store(value, code.at(values, end))
        code.store(place, code.at(places, end))
        code.ir.store(code.ir.add(end, count), found)

    if AVX512:
        start = code.ir.and_(size, _I64(-LANES))
        with code.loop(_I64(0), start, LANES) as (first, _):
            vector = code.load(code.at(entries, first), _INTS)
            lanes = code.ir.add(code.splat(code.ir.trunc(first, _I32)), _INTS(list(range(LANES))))
            keep = code.ir.icmp_signed(">=", vector, _INTS(None))
            name = "llvm.x86.avx512.mask.compress.v16i32"
            append(*(code.call(name, v, v, keep) for v in (vector, lanes)), code.count(keep))
    with code.loop(start, size) as (place, _):
        entry = code.ir.load(code.at(entries, place))
        keep = code.ir.zext(code.ir.icmp_signed(">=", entry, _I32(0)), _I64)
        append(entry, code.ir.trunc(place, _I32), keep)
    return code.ir.load(found)


@_emitted(types.int64)
def count_below(code, keys, start, bound):
    """How many of the `KEYS_AT_ONCE` int64 keys from `start` are below a bound."""
    vector = code.load(code.at(keys, start), ir.VectorType(_I64, KEYS_AT_ONCE))
    return code.count(code.ir.icmp_signed("<", vector, code.splat(bound, KEYS_AT_ONCE)))


@_emitted(types.void)
def column_maxima(code, maxima, winners, values, rows, count, width):
    """Per column, the largest of `values[rows[:count]]` and its first row, as int16. count ≥ 1."""
    with code.loop(_I64(0), width, LANES) as (column, _):

        def candidate(place):
            row = code.index(rows, place)
            vector = code.load(code.row(code.at(values, column), row, width))
            return vector, code.splat(code.ir.trunc(row, _I32))

        best, winner = map(code.variable, candidate(_I64(0)))
        with code.loop(_I64(1), count) as (place, _):
            vector, row = candidate(place)
            better = code.ir.fcmp_ordered(">", vector, code.ir.load(best))
            code.ir.store(code.ir.select(better, vector, code.ir.load(best)), best)
            code.ir.store(code.ir.select(better, row, code.ir.load(winner)), winner)
        code.store(code.ir.load(best), code.at(maxima, column))
        short = code.ir.trunc(code.ir.load(winner), ir.VectorType(ir.IntType(16), LANES))
        code.store(short, code.at(winners, column))


@_emitted(types.void)
def fill_rows(code, out, row, rows, width):
    """`out[:rows] = row`."""
    with code.loop(_I64(0), width, LANES) as (column, _):
        vector = code.load(code.at(row, column))
        with code.loop(_I64(0), rows) as (index, _):
            code.store(vector, code.row(code.at(out, column), index, width))
