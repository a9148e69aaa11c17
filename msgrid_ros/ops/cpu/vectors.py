"""The kernels' innermost loops, written as LLVM vector code because Numba would not find them.

Arrays are contiguous, widths are whole vectors, and nothing here checks bounds.
"""

from llvmlite import ir
from llvmlite.ir import Value
from numba import types

from msgrid_ros.ops.cpu.llvm import AVX512, FLOATS, I32, I64, INTS, LANES, Code, Operands, emitted

KEYS_AT_ONCE = MEANS_AT_ONCE = 8


@emitted(types.void)
def add_products(
    code: Code,
    out: Value,
    features: Value,
    weight: Value,
    sources: Value,
    targets: Value,
    pairs: Value,
    depth: Value,
    width: Value,
    columns: Value,
) -> None:
    """`out[targets, :columns] += features[sources] @ weight[:, :columns]`, for distinct targets.

    Rows of `features` hold `depth` numbers; those of `out` and `weight` hold `width`.
    """
    for vectors in code.panels(columns):
        rows = 8 if AVX512 and vectors < 4 else 6  # as many as the registers hold
        with code.loop(I64(0), pairs, rows) as (first, _):
            block = code.clamped(first, pairs, rows)
            inputs = [code.row(features, code.index(sources, pair), depth) for pair in block]
            outputs = [code.row(out, code.index(targets, pair), width) for pair in block]

            def operands(channel: Value, inputs: list[Value] = inputs) -> Operands:
                return [code.at(row, channel) for row in inputs], code.row(weight, channel, width)

            code.accumulate(outputs, vectors, depth, operands)


@emitted(types.void)
def add_outer_products(
    code: Code,
    out: Value,
    features: Value,
    right: Value,
    sources: Value,
    targets: Value,
    pairs: Value,
    depth: Value,
    width: Value,
    columns: Value,
) -> None:
    """`out[:, :columns] += features[sources].T @ right[targets, :columns]`; sizes as above."""
    for vectors in code.panels(columns):
        rows = 8 if AVX512 and vectors < 3 else 4  # here LLVM loads all scalars first
        with code.loop(I64(0), depth, rows) as (first, _):
            block = code.clamped(first, depth, rows)

            def operands(pair: Value, block: list[Value] = block) -> Operands:
                row = code.row(features, code.index(sources, pair), depth)
                scalars = [code.at(row, channel) for channel in block]
                return scalars, code.row(right, code.index(targets, pair), width)

            code.accumulate([code.row(out, i, width) for i in block], vectors, pairs, operands)


@emitted(types.int64)
def compact(code: Code, entries: Value, size: Value, values: Value, places: Value) -> Value:
    """List the non-negative ones of `size` int32 entries and their places. Returns how many."""
    found, start = code.variable(I64(0)), I64(0)

    def append(value: Value, place: Value, count: Value) -> None:
        end = code.ir.load(found)
        code.store(value, code.at(values, end))
        code.store(place, code.at(places, end))
        code.ir.store(code.ir.add(end, count), found)

    if AVX512:
        start = code.ir.and_(size, I64(-LANES))
        with code.loop(I64(0), start, LANES) as (first, _):
            vector = code.load(code.at(entries, first), INTS)
            lanes = code.ir.add(code.splat(code.ir.trunc(first, I32)), INTS(list(range(LANES))))
            keep = code.ir.icmp_signed(">=", vector, INTS(None))
            name = "llvm.x86.avx512.mask.compress.v16i32"
            vector, lanes = (code.call(name, v, v, keep) for v in (vector, lanes))
            append(vector, lanes, code.count(keep))
    with code.loop(start, size) as (place, _):
        entry = code.ir.load(code.at(entries, place))
        keep = code.ir.zext(code.ir.icmp_signed(">=", entry, I32(0)), I64)
        append(entry, code.ir.trunc(place, I32), keep)
    return code.ir.load(found)


@emitted(types.int64)
def count_below(code: Code, keys: Value, start: Value, bound: Value) -> Value:
    """How many of the `KEYS_AT_ONCE` int64 keys from `start` are below a bound."""
    vector = code.load(code.at(keys, start), ir.VectorType(I64, KEYS_AT_ONCE))
    return code.count(code.ir.icmp_signed("<", vector, code.splat(bound, KEYS_AT_ONCE)))


@emitted(types.void)
def average_runs(
    code: Code, means: Value, values: Value, keys: Value, rows: Value, size: Value, width: Value
) -> None:
    """For each run of equal int64 `keys`, the mean of `values[rows]`, summed in float64.

    Each row stores its run's mean so far, so that no branch depends on the runs' lengths.
    """
    double = ir.DoubleType()
    singles, doubles = (ir.VectorType(kind, MEANS_AT_ONCE) for kind in (ir.FloatType(), double))
    with code.loop(I64(0), width, MEANS_AT_ONCE) as (column, _):
        state = [code.variable(v) for v in (I64(-1), I64(0), I64(0), doubles(None))]
        with code.loop(I64(0), size) as (place, _):
            run, first, before, total = map(code.ir.load, state)
            key = code.ir.load(code.at(keys, place))
            fresh = code.ir.or_(
                code.ir.icmp_signed("!=", key, before), code.ir.icmp_signed("==", place, I64(0))
            )
            run = code.ir.add(run, code.ir.zext(fresh, I64))
            first = code.ir.select(fresh, place, first)
            row = code.load(
                code.row(code.at(values, column), code.index(rows, place), width), singles
            )
            kept = code.splat(code.ir.sub(code.ir.zext(fresh, I64), I64(1)), MEANS_AT_ONCE)
            total = code.ir.bitcast(code.ir.and_(code.ir.bitcast(total, kept.type), kept), doubles)
            total = code.ir.fadd(total, code.ir.fpext(row, doubles))
            count = code.ir.sitofp(code.ir.sub(code.ir.add(place, I64(1)), first), double)
            mean = code.ir.fmul(total, code.splat(code.ir.fdiv(double(1), count), MEANS_AT_ONCE))
            code.store(code.ir.fptrunc(mean, singles), code.row(code.at(means, column), run, width))
            for value, variable in zip((run, first, key, total), state, strict=True):
                code.ir.store(value, variable)


@emitted(types.int64)
def claim(code: Code, counter: Value) -> Value:
    """Add one to `counter[0]`, atomically, and return what it held."""
    return code.ir.atomic_rmw("add", counter, I64(1), "monotonic")


@emitted(types.void)
def column_maxima(
    code: Code,
    maxima: Value,
    winners: Value,
    values: Value,
    rows: Value,
    count: Value,
    width: Value,
) -> None:
    """Per column, the largest of `values[rows[:count]]` and its first row, as int16. count ≥ 1."""
    with code.loop(I64(0), width, LANES) as (column, _):

        def candidate(place: Value) -> tuple[Value, Value]:
            row = code.index(rows, place)
            vector = code.load(code.row(code.at(values, column), row, width))
            return vector, code.splat(code.ir.trunc(row, I32))

        best, winner = map(code.variable, candidate(I64(0)))
        with code.loop(I64(1), count) as (place, _):
            vector, row = candidate(place)
            better = code.greater(vector, code.ir.load(best))
            code.ir.store(code.ir.select(better, vector, code.ir.load(best)), best)
            code.ir.store(code.ir.select(better, row, code.ir.load(winner)), winner)
        code.store(code.ir.load(best), code.at(maxima, column))
        short = code.ir.trunc(code.ir.load(winner), ir.VectorType(ir.IntType(16), LANES))
        code.store(short, code.at(winners, column))


@emitted(types.void)
def fill_rows(code: Code, out: Value, row: Value, rows: Value, width: Value) -> None:
    """`out[:rows] = row`."""
    with code.loop(I64(0), width, LANES) as (column, _):
        vector = code.load(code.at(row, column))
        with code.loop(I64(0), rows) as (index, _):
            code.store(vector, code.row(code.at(out, column), index, width))


@emitted(types.void)
def subtract_column_maxima(code: Code, matrix: Value, rows: Value, width: Value) -> None:
    """`matrix -= matrix.max(axis=0)`."""
    with code.loop(I64(0), width, LANES) as (column, _):
        top = code.at(matrix, column)
        most = code.fold(top, rows, width, lambda a, b: code.ir.select(code.greater(a, b), a, b))
        with code.loop(I64(0), rows) as (index, _):
            place = code.row(top, index, width)
            code.store(code.ir.fsub(code.load(place), most), place)


@emitted(types.void)
def sum_columns(code: Code, out: Value, matrix: Value, rows: Value, width: Value) -> None:
    """`out[:] = matrix.sum(axis=0)`."""
    with code.loop(I64(0), width, LANES) as (column, _):
        code.store(
            code.fold(code.at(matrix, column), rows, width, code.ir.fadd), code.at(out, column)
        )


@emitted(types.void)
def softmax_gradient(
    code: Code, gradient: Value, weights: Value, shares: Value, rows: Value, width: Value
) -> None:
    """In place: `weights *= shares`, which normalises each column, and then
    `gradient = weights * (gradient - (weights * gradient).sum(axis=0))`."""
    with code.loop(I64(0), width, LANES) as (column, _):
        share, mean = code.load(code.at(shares, column)), code.variable(FLOATS(None))

        def places(index: Value) -> list[Value]:
            return [code.row(code.at(m, column), index, width) for m in (gradient, weights)]

        with code.loop(I64(0), rows) as (index, _):
            flow, weight = places(index)
            code.store(code.ir.fmul(code.load(weight), share), weight)
            product = code.ir.fmul(code.load(weight), code.load(flow))
            code.ir.store(code.ir.fadd(code.ir.load(mean), product), mean)
        with code.loop(I64(0), rows) as (index, _):
            flow, weight = places(index)
            centred = code.ir.fsub(code.load(flow), code.ir.load(mean))
            code.store(code.ir.fmul(code.load(weight), centred), flow)
