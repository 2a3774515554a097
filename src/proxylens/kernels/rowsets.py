"""A set of rows as a value inside a kernel: one vector of bits, with `&`, `|` and `^`.

Loops over words do the same, but the compiler cannot tell that their arrays never overlap, and
makes them several times slower. Sets are stored as the lines of a C-ordered uint64 array.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.core import cgutils
from numba.core.base import BaseContext as Target
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import lower_builtin, models, register_model, type_callable

from proxylens.kernels.compile import allocating

WORDS = 16
BATCH = 64 * WORDS
"""The most rows that a set can hold."""
SPARE = 8
Args = Sequence[Value]
Lowered = tuple[Signature, Callable[[Target, IRBuilder, Signature, Args], Value]]
"""What an intrinsic gives: its signature, and the function that emits its code."""
# Kernels call an intrinsic without its first argument, which its declared type cannot express.
intrinsic: Any = numba.extending.intrinsic
_VECTOR = ir.VectorType(ir.IntType(64), WORDS)


@numba.extending.register_jitable
def aligned(room: np.ndarray, lines: int, width: int) -> np.ndarray:
    """A table that starts on a cache line, since a vector across two is slow.

    `room` is flat, of a type with eight bytes, and has `SPARE` entries more than the table.
    """
    skip = -np.int64(room.ctypes.data) % 64 // 8
    return room[skip : skip + lines * width].reshape(lines, width)


@allocating
def new_sets(count: int) -> np.ndarray:
    return aligned(np.empty(count * WORDS + SPARE, np.uint64), count, WORDS)


@allocating
def new_marks() -> np.ndarray:
    """A byte for each row of a batch, all 0."""
    return aligned(np.zeros(BATCH // 8 + SPARE, np.uint64), 1, BATCH // 8)[0].view(np.uint8)


@allocating
def doubled(full: np.ndarray) -> np.ndarray:
    """A copy with twice the room. `np.concatenate` takes far longer to compile."""
    larger = np.empty((2 * len(full),) + full.shape[1:], full.dtype)  # noqa: RUF005
    for i in range(full.size):
        larger.flat[i] = full.flat[i]
    return larger


class _RowSet(Type):
    pass


_ROWS = _RowSet("RowSet")


@register_model(_RowSet)
class _RowSetModel(models.PrimitiveModel):
    def __init__(self, manager: object, kind: Type) -> None:
        super().__init__(manager, kind, _VECTOR)


def _line(context: Target, builder: IRBuilder, signature: Signature, args: Args) -> Value:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], numba.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [index], source_etype=_VECTOR)


def _repeated(builder: IRBuilder, value: Value, count: int) -> Value:
    index = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(value.type, count)(None), value, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, count)([0] * count))


@intrinsic
def get(_: object, sets: Type, index: Type) -> Lowered:
    def emit(context: Target, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        return builder.load(_line(context, builder, signature, args), align=8, typ=_VECTOR)

    return _ROWS(sets, index), emit


@intrinsic
def put(_: object, sets: Type, index: Type, rows: Type) -> Lowered:
    def emit(context: Target, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        builder.store(args[2], _line(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return numba.void(sets, index, rows), emit


@intrinsic
def everyone_if(_: object, condition: Type) -> Lowered:
    """All rows, or none."""

    def emit(context: Target, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        holds = context.cast(builder, args[0], signature.args[0], numba.boolean)
        return builder.select(holds, _VECTOR([-1] * WORDS), _VECTOR([0] * WORDS))

    return _ROWS(condition), emit


@intrinsic
def first_rows(_: object, count: Type) -> Lowered:
    """The first `count` rows of a batch."""

    def emit(context: Target, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        count = context.cast(builder, args[0], signature.args[0], numba.int64)
        left = builder.sub(_repeated(builder, count, WORDS), _VECTOR(list(range(0, BATCH, 64))))
        none, every = _VECTOR([0] * WORDS), _VECTOR([-1] * WORDS)
        some = builder.not_(builder.shl(every, builder.and_(left, _VECTOR([63] * WORDS))))
        some = builder.select(builder.icmp_signed("<", left, none), none, some)
        return builder.select(builder.icmp_signed(">", left, _VECTOR([63] * WORDS)), every, some)

    return _ROWS(count), emit


@intrinsic
def occupied(_: object, rows: Type) -> Lowered:
    """One bit for each word of the set that holds a row; so zero for an empty set."""

    def emit(context: Target, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        flags = builder.icmp_unsigned("!=", args[0], _VECTOR([0] * WORDS))
        return builder.zext(builder.bitcast(flags, ir.IntType(WORDS)), ir.IntType(64))

    return numba.uint64(rows), emit


@intrinsic
def mark(_: object, marks: Type, rows: Type, number: Type) -> Lowered:
    """Set the bytes of `marks`, of which each row of a batch has one, to `number` for these rows."""

    def emit(context: Target, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        line, flags = ir.VectorType(ir.IntType(8), 64), ir.VectorType(ir.IntType(1), 64)
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        lines, index = builder.bitcast(data, line.as_pointer()), ir.IntType(32)
        byte = context.cast(builder, args[2], signature.args[2], numba.uint8)
        same = _repeated(builder, byte, 64)
        for word in map(index, range(WORDS)):
            at = builder.gep(lines, [word], source_etype=line)
            chosen = builder.bitcast(builder.extract_element(args[1], word), flags)
            old = builder.load(at, align=1, typ=line)
            builder.store(builder.select(chosen, same, old), at, align=1)
        return context.get_dummy_value()

    return numba.void(marks, rows, number), emit


@intrinsic
def prefetch(_: object, array: Type, index: Type, lines: Any) -> Lowered | None:
    """Start to load a constant number of cache lines, from `array[index]` on. Any index is safe."""

    def emit(context: Target, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        given = context.make_array(signature.args[0])(context, builder, args[0])
        index = context.cast(builder, args[1], signature.args[1], numba.intp)
        offset = builder.mul(index, builder.extract_value(given.strides, 0))
        start = builder.add(builder.ptrtoint(given.data, offset.type), offset)
        number, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(lines.literal_value):
            address = builder.inttoptr(builder.add(start, offset.type(64 * line)), pointer)
            builder.call(function, [address, number(0), number(3), number(1)])
        return context.get_dummy_value()

    return (numba.void(array, index, lines), emit) if hasattr(lines, "literal_value") else None


@intrinsic
def popcount(_: object, word: Type) -> Lowered:
    return numba.int64(word), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: object, word: Type) -> Lowered:
    def emit(context: Target, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        return builder.cttz(args[0], context.get_constant(numba.boolean, False))

    return numba.uint64(word), emit


def _define(symbol: Callable[..., object], instruction: str) -> None:
    @type_callable(symbol)
    def result_type(_: Any) -> Callable[[Type, Type], Type | None]:
        return lambda a, b: _ROWS if a == b == _ROWS else None

    @lower_builtin(symbol, _RowSet, _RowSet)
    def emit(context: Target, builder: IRBuilder, signature: Signature, args: Args) -> Value:
        return getattr(builder, instruction)(*args)


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
