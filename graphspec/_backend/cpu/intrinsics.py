"""What Numba lacks: rows held in vector registers, and atomic counters.

A `Row` is `count` vectors of `lanes` numbers. In memory its vectors follow one another, except
that the last starts `last` bytes in and may overlap the one before it. So three vectors of 16
cover any width from 33 to 48, without masks or padding. LLVM maps them to the CPU's own registers.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, models, register_model

I32, I64 = ir.IntType(32), ir.IntType(64)
AHEAD = 16  # how many scattered reads to keep on their way from memory with `prefetch`


def _has_avx512() -> bool:
    """This takes LLVM's lock, so it belongs in a module that is loaded out of Ctrl-C's reach."""
    with suppress(RuntimeError):  # LLVM cannot tell on some systems
        return bool(binding.get_host_cpu_features().get("avx512f"))
    return False


# Dense kernels sum four rows at a time, each of up to so many vectors. The registers of AVX-512
# hold 32 cache lines, and those of AVX2 and ARM hold 8. Sums that do not fit spill to memory.
TILE_VECTORS = 3 if _has_avx512() else 1


class Row(types.Type):  # type: ignore[misc]
    def __init__(self, itemsize: int, lanes: int, count: int) -> None:
        self.itemsize, self.lanes, self.count = itemsize, lanes, count
        self.scalar = types.float32 if itemsize == 4 else types.float64
        super().__init__(f"Row({itemsize}, {lanes}, {count})")

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.FloatType() if self.itemsize == 4 else ir.DoubleType(), self.lanes)


@register_model(Row)
class RowModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, row: Row) -> None:
        super().__init__(manager, row, ir.ArrayType(row.vector, row.count))


def _build(b: Any, row: Row, vector_at: Callable[[int], Any]) -> Any:
    value = ir.Constant(ir.ArrayType(row.vector, row.count), None)
    for k in range(row.count):
        value = b.insert_value(value, vector_at(k), k)
    return value


def _pointers(b: Any, row: Row, address: Any, last: Any) -> Iterator[Any]:
    for k in range(row.count):
        offset = last if 0 < k == row.count - 1 else I64(k * row.lanes * row.itemsize)
        yield b.inttoptr(b.add(address, offset), row.vector.as_pointer())


def _spread(b: Any, row: Row, scalar: Any) -> Any:
    first = b.insert_element(ir.Constant(row.vector, None), scalar, I32(0))
    return b.shuffle_vector(first, first, ir.Constant(ir.VectorType(I32, row.lanes), None))


def _fused(b: Any, row: Row, weights: Any, values: Any, total: Any) -> Any:
    """weights · values + total, rounded in the same way whatever the vector's width."""
    name = f"llvm.fmuladd.v{row.lanes}f{8 * row.itemsize}"
    function = b.module.declare_intrinsic(name, fnty=ir.FunctionType(row.vector, [row.vector] * 3))
    return b.call(function, [weights, values, total])


def _hidden(b: Any, integer: Any) -> Any:
    """The same value, through empty assembly, so that LLVM cannot tell where it came from."""
    return b.asm(ir.FunctionType(I64, [I64]), "", "=r,0", [integer], side_effect=False)


@intrinsic(prefer_literal=True)
def zeros(_: Any, itemsize: Any, lanes: Any, count: Any) -> Any:
    """A row of zeros. The arguments are compile-time constants."""
    row = Row(itemsize.literal_value, lanes.literal_value, count.literal_value)

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(ir.ArrayType(row.vector, row.count), None)

    return row(itemsize, lanes, count), emit


@intrinsic
def add_product(_: Any, row: Any, weight: Any, address: Any, last: Any) -> Any:
    """row + weight · (the row stored at an address)."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        weights, pointers = _spread(b, row, args[1]), list(_pointers(b, row, *args[2:]))

        def vector_at(k: int) -> Any:
            values = b.load(pointers[k], align=row.itemsize)
            return _fused(b, row, weights, values, b.extract_value(args[0], k))

        return _build(b, row, vector_at)

    return row(row, row.scalar, types.int64, types.int64), emit


@intrinsic
def multiply_add(_: Any, row: Any, weights: Any, values: Any) -> Any:
    """row + weights · values, lane by lane."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        def vector_at(k: int) -> Any:
            total, *factors = (b.extract_value(argument, k) for argument in args)
            return _fused(b, row, factors[0], factors[1], total)

        return _build(b, row, vector_at)

    return row(row, row, row), emit


@intrinsic
def filled(_: Any, like: Any, value: Any) -> Any:
    """A row like the first, with one value in every lane."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        return _build(b, like, lambda k: _spread(b, like, args[1]))

    return like(like, like.scalar), emit


@intrinsic
def load(_: Any, like: Any, address: Any) -> Any:
    """A row like the first, from consecutive memory."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        last = I64((like.count - 1) * like.lanes * like.itemsize)
        pointers = list(_pointers(b, like, args[1], last))
        return _build(b, like, lambda k: b.load(pointers[k], align=like.itemsize))

    return like(like, types.int64), emit


@intrinsic
def index_at(_: Any, address: Any) -> Any:
    """The uint32 at an address."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        return b.zext(b.load(b.inttoptr(args[0], I32.as_pointer())), I64)

    return types.int64(types.int64), emit


@intrinsic
def number_at(_: Any, address: Any) -> Any:
    """The float64 at an address."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        return b.load(b.inttoptr(args[0], ir.DoubleType().as_pointer()))

    return types.float64(types.int64), emit


@intrinsic
def any_under(_: Any, row: Any, limit: Any) -> Any:
    """Whether some lane is at most the limit."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        limits, bits = _spread(b, row, args[1]), ir.IntType(row.lanes)
        found = bits(0)
        for k in range(row.count):
            lanes = b.fcmp_ordered("<=", b.extract_value(args[0], k), limits)
            found = b.or_(found, b.bitcast(lanes, bits))
        return b.icmp_unsigned("!=", found, bits(0))

    return types.boolean(row, row.scalar), emit


@intrinsic
def gather(_: Any, like: Any, base: Any, indices: Any) -> Any:
    """A row like the first, of the numbers at `base` that uint32 indices in memory pick.

    Lane by lane, since gather instructions are no faster on most CPUs and missing on some. Loads
    are the limit, so each brings two indices (the first in its low half, on all of Numba's CPUs).
    """

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        numbers = b.inttoptr(args[1], like.vector.element.as_pointer())
        pairs = b.inttoptr(args[2], I64.as_pointer())

        def vector_at(k: int) -> Any:
            vector = ir.Constant(like.vector, None)
            for lane in range(0, like.lanes, 2):
                place = b.gep(pairs, [I64((k * like.lanes + lane) // 2)])
                pair = _hidden(b, b.load(place, align=4))
                for half, index in enumerate((b.and_(pair, I64(2**32 - 1)), b.lshr(pair, I64(32)))):
                    number = b.load(b.gep(numbers, [index]))
                    vector = b.insert_element(vector, number, I32(lane + half))
            return vector

        return _build(b, like, vector_at)

    return like(like, types.int64, types.int64), emit


@intrinsic
def scale(_: Any, row: Any, weight: Any) -> Any:
    """weight · row."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        weights = _spread(b, row, args[1])
        return _build(b, row, lambda k: b.fmul(weights, b.extract_value(args[0], k)))

    return row(row, row.scalar), emit


@intrinsic
def add(_: Any, row: Any, other: Any) -> Any:
    """row + other, in the precision of the first."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        def vector_at(k: int) -> Any:
            term = b.extract_value(args[1], k)
            if other.itemsize != row.itemsize:
                term = (b.fpext if other.itemsize < row.itemsize else b.fptrunc)(term, row.vector)
            return b.fadd(b.extract_value(args[0], k), term)

        return _build(b, row, vector_at)

    return row(row, other), emit


@intrinsic
def add_lanes(_: Any, row: Any) -> Any:
    """The sum of a row's numbers, by halves, so that its bits are the same on every CPU."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        total, lanes = b.extract_value(args[0], 0), row.lanes
        for k in range(1, row.count):
            total = b.fadd(total, b.extract_value(args[0], k))
        while lanes := lanes // 2:
            halves = (ir.VectorType(I32, lanes)([*range(k, k + lanes)]) for k in (0, lanes))
            total = b.fadd(*(b.shuffle_vector(total, total, half) for half in halves))
        return b.extract_element(total, I32(0))

    return row.scalar(row), emit


@intrinsic
def store(_: Any, row: Any, address: Any, last: Any) -> Any:
    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        for k, pointer in enumerate(_pointers(b, row, *args[1:])):
            b.store(b.extract_value(args[0], k), pointer, align=row.itemsize)
        return context.get_dummy_value()

    return types.void(row, types.int64, types.int64), emit


def _prefetcher(to_write: bool = False, once: bool = False) -> Any:
    @intrinsic
    def prefetch(_: Any, address: Any) -> Any:
        """Start loading a cache line. Any address is safe."""

        def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
            pointer = b.inttoptr(args[0], ir.IntType(8).as_pointer())
            kind = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
            function = b.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
            b.call(function, [pointer, I32(int(to_write)), I32(0 if once else 3), I32(1)])
            return context.get_dummy_value()

        return types.void(types.int64), emit

    return prefetch


prefetch, prefetch_to_write = _prefetcher(), _prefetcher(to_write=True)
prefetch_once = _prefetcher(once=True)  # the line will not push others out of the outer caches


@intrinsic
def rolled(_: Any, counter: Any) -> Any:
    """A loop's counter, hidden from LLVM. Unrolling a loop of a few turns only adds branches."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        return _hidden(b, args[0])

    return types.int64(types.int64), emit


@intrinsic
def atomic_read(_: Any, address: Any) -> Any:
    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        return b.load_atomic(b.inttoptr(args[0], I64.as_pointer()), "acquire", 8)

    return types.int64(types.int64), emit


@intrinsic
def atomic_increment(_: Any, address: Any) -> Any:
    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        return b.atomic_rmw("add", b.inttoptr(args[0], I64.as_pointer()), I64(1), "acq_rel")

    return types.int64(types.int64), emit


@intrinsic
def atomic_claim(_: Any, address: Any, expected: Any) -> Any:
    """Add 1 to a counter if it still holds the expected value, and say whether it did."""

    def emit(context: Any, b: Any, signature: Any, args: Any) -> Any:
        pointer = b.inttoptr(args[0], I64.as_pointer())
        outcome = b.cmpxchg(pointer, args[1], b.add(args[1], I64(1)), "acq_rel", "acquire")
        return b.extract_value(outcome, 1)

    return types.boolean(types.int64, types.int64), emit
