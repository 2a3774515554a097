"""A set of rows as a value inside a kernel: one vector of bits, with `&`, `|` and `^`.

Loops over words do the same, but the compiler cannot tell that their arrays never overlap, and
makes them several times slower. Sets are stored as the lines of a C-ordered uint64 array.
"""

import operator
from typing import Any

import numba
from llvmlite import ir
from numba.extending import lower_builtin, models, register_model, type_callable

WORDS = 16
BATCH = 64 * WORDS
"""The most rows that a set can hold."""

# Kernels call an intrinsic without its first argument, which its declared type cannot express.
intrinsic: Any = numba.extending.intrinsic
_VECTOR = ir.VectorType(ir.IntType(64), WORDS)


class _RowSet(numba.types.Type):
    pass


_ROWS = _RowSet("RowSet")


@register_model(_RowSet)
class _RowSetModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _line(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], numba.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [index], source_etype=_VECTOR)


@intrinsic
def get(_: Any, sets: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_line(context, builder, signature, args), align=8, typ=_VECTOR)

    return _ROWS(sets, index), emit


@intrinsic
def put(_: Any, sets: Any, index: Any, rows: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _line(context, builder, signature, args), align=8)
        return context.get_dummy_value()

    return numba.void(sets, index, rows), emit


@intrinsic
def everyone_if(_: Any, condition: Any) -> Any:
    """All rows, or none."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        holds = context.cast(builder, args[0], signature.args[0], numba.boolean)
        return builder.select(holds, _VECTOR([-1] * WORDS), _VECTOR([0] * WORDS))

    return _ROWS(condition), emit


@intrinsic
def occupied(_: Any, rows: Any) -> Any:
    """One bit for each word of the set that holds a row; so zero for an empty set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.icmp_unsigned("!=", args[0], _VECTOR([0] * WORDS))
        return builder.zext(builder.bitcast(flags, ir.IntType(WORDS)), ir.IntType(64))

    return numba.uint64(rows), emit


@intrinsic
def mark(_: Any, marks: Any, rows: Any, number: Any) -> Any:
    """Set the bytes of `marks`, of which each row of a batch has one, to `number` for these rows."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        line, flags = ir.VectorType(ir.IntType(8), 64), ir.VectorType(ir.IntType(1), 64)
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        lines, index = builder.bitcast(data, line.as_pointer()), ir.IntType(32)
        byte = context.cast(builder, args[2], signature.args[2], numba.uint8)
        first = builder.insert_element(line(None), byte, index(0))
        same = builder.shuffle_vector(first, first, ir.VectorType(index, 64)([0] * 64))
        for word in map(index, range(WORDS)):
            at = builder.gep(lines, [word], source_etype=line)
            chosen = builder.bitcast(builder.extract_element(args[1], word), flags)
            old = builder.load(at, align=1, typ=line)
            builder.store(builder.select(chosen, same, old), at, align=1)
        return context.get_dummy_value()

    return numba.void(marks, rows, number), emit


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return numba.int64(word), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.cttz(args[0], context.get_constant(numba.boolean, False))

    return numba.uint64(word), emit


def _define(symbol: Any, instruction: str) -> None:
    @type_callable(symbol)
    def result_type(_: Any) -> Any:
        return lambda a, b: _ROWS if a == b == _ROWS else None

    @lower_builtin(symbol, _RowSet, _RowSet)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define(operator.and_, "and_")
_define(operator.or_, "or_")
_define(operator.xor, "xor")
