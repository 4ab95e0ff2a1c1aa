"""A vector of LANES float32 numbers for numba, which LLVM maps onto the machine's registers.

A *key* is a float32 whose low bits are replaced by an anchor's number. Positive floats order as
their bits do, so one integer maximum finds both the best score and the anchor that has it.
Nothing here checks bounds: arrays are C-contiguous, and offsets count from their first element.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import extending, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typing import Context, Signature
from numba.extending import models, overload, register_model

LANES = 32
INDEX_MASK = 2**14 - 1
LINE = 8  # float64 numbers in a line of the cache

intrinsic: Any = extending.intrinsic  # its type hints count the typing context as an argument
_Values = Sequence[Value]
_Typed = tuple[Signature, Callable[..., Value]]  # an intrinsic's signature, and its code
_ONE = 0x3F800000  # the bits of 1.0
_INT = ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(_INT, LANES)


class Vector(types.Type):
    pass


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: Vector) -> None:
        super().__init__(manager, kind, _FLOATS)


_VECTOR = Vector("wellposed_lanes")


def _address(context: BaseContext, builder: IRBuilder, sig: Signature, args: _Values) -> Value:
    array = context.make_array(sig.args[0])(context, builder, args[0])
    return builder.gep(array.data, [args[1]])


def _repeated(builder: IRBuilder, kind: ir.VectorType, scalar: Value) -> Value:
    first = builder.insert_element(kind(None), scalar, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _bits(builder: IRBuilder, vector: Value, mask: int = -1) -> Value:
    return builder.and_(builder.bitcast(vector, _INTS), _INTS([mask] * LANES))


def _call(builder: IRBuilder, name: str, result: ir.Type, *args: Value) -> Value:
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def load(_: Context, array: types.Array, offset: types.Integer) -> _Typed:
    """array.flat[offset : offset + LANES]"""

    def code(context: BaseContext, builder: IRBuilder, sig: Signature, args: _Values) -> Value:
        address = _address(context, builder, sig, args)
        return builder.load(builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return _VECTOR(array, types.intp), code


@intrinsic
def store(_: Context, array: types.Array, offset: types.Integer, vector: Vector) -> _Typed:
    """array.flat[offset : offset + LANES] = vector"""

    def code(context: BaseContext, builder: IRBuilder, sig: Signature, args: _Values) -> None:
        address = _address(context, builder, sig, args)
        builder.store(args[2], builder.bitcast(address, _FLOATS.as_pointer()), align=4)

    return types.void(array, types.intp, vector), code


@intrinsic
def gather(_: Context, array: types.Array, offset: types.Integer, keys: Vector) -> _Typed:
    """array.flat[offset + j], for the anchor j of each key."""

    def code(context: BaseContext, builder: IRBuilder, sig: Signature, args: _Values) -> Value:
        address = _address(context, builder, sig, args)
        numbers, vector = _bits(builder, args[2], INDEX_MASK), _FLOATS(None)
        for lane in map(_INT, range(LANES)):
            item = builder.load(builder.gep(address, [builder.extract_element(numbers, lane)]))
            vector = builder.insert_element(vector, item, lane)
        return vector

    return _VECTOR(array, types.intp, keys), code


@intrinsic
def dot_over(_: Context, left: types.Array, right: types.Array, starts: types.Array) -> _Typed:
    """The product of two float64 vectors, over the LINE entries from each of `starts` on."""

    def code(context: BaseContext, builder: IRBuilder, sig: Signature, args: _Values) -> Value:
        arrays = zip(sig.args, args, strict=True)
        *factors, firsts = (context.make_array(kind)(context, builder, arg) for kind, arg in arrays)
        line = ir.VectorType(ir.DoubleType(), LINE)
        total = cgutils.alloca_once_value(builder, line(None))
        with cgutils.for_range(builder, firsts.nitems) as loop:
            at = builder.load(builder.gep(firsts.data, [loop.index]))
            places = [builder.gep(factor.data, [at]) for factor in factors]
            lines = (builder.load(builder.bitcast(p, line.as_pointer()), align=8) for p in places)
            builder.store(builder.fadd(builder.load(total), builder.fmul(*lines)), total)
        parts = [builder.extract_element(builder.load(total), _INT(i)) for i in range(LINE)]
        while len(parts) > 1:
            parts = list(map(builder.fadd, parts[::2], parts[1::2]))
        return parts[0]

    return types.float64(left, right, starts), code


@intrinsic
def splat(_: Context, number: types.Number) -> _Typed:
    """One number in every lane."""
    return _VECTOR(types.float32), lambda _, builder, __, args: _repeated(builder, _FLOATS, args[0])


@intrinsic
def keyed(_: Context, scores: Vector, first: types.Integer) -> _Typed:
    """Keys for the anchors first, first + 1, ..."""

    def code(context: BaseContext, builder: IRBuilder, sig: Signature, args: _Values) -> Value:
        numbers = builder.add(_repeated(builder, _INTS, args[1]), _INTS(list(range(LANES))))
        return builder.bitcast(builder.or_(_bits(builder, args[0], ~INDEX_MASK), numbers), _FLOATS)

    return _VECTOR(scores, types.int32), code


@intrinsic
def rekeyed(_: Context, scores: Vector, keys: Vector) -> _Typed:
    """Keys for the same anchors, with new scores."""

    def code(context: BaseContext, builder: IRBuilder, sig: Signature, args: _Values) -> Value:
        parts = _bits(builder, args[0], ~INDEX_MASK), _bits(builder, args[1], INDEX_MASK)
        return builder.bitcast(builder.or_(*parts), _FLOATS)

    return _VECTOR(scores, keys), code


@intrinsic
def larger(_: Context, left: Vector, right: Vector) -> _Typed:
    """The maximum in each lane where one is positive, and otherwise either."""

    def code(context: BaseContext, builder: IRBuilder, sig: Signature, args: _Values) -> Value:
        bits = (_bits(builder, vector) for vector in args)
        return builder.bitcast(_call(builder, f"llvm.smax.v{LANES}i32", _INTS, *bits), _FLOATS)

    return _VECTOR(left, right), code


@intrinsic
def largest(_: Context, keys: Vector) -> _Typed:
    """The bits of the largest key: a negative integer if every score is negative."""

    def code(context: BaseContext, builder: IRBuilder, sig: Signature, args: _Values) -> Value:
        return _call(builder, f"llvm.vector.reduce.smax.v{LANES}i32", _INT, _bits(builder, args[0]))

    return types.int32(keys), code


@intrinsic
def falling(_: Context, vector: Vector) -> _Typed:
    """About 1 / √x for positive x, within a tenth and never rising: it halves and negates log x."""

    def code(context: BaseContext, builder: IRBuilder, sig: Signature, args: _Values) -> Value:
        halved = builder.lshr(_bits(builder, args[0]), _INTS([1] * LANES))
        return builder.bitcast(builder.sub(_INTS([_ONE + _ONE // 2] * LANES), halved), _FLOATS)

    return _VECTOR(vector), code


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Context, left: Vector, right: Vector) -> _Typed:
        def code(context: BaseContext, builder: IRBuilder, sig: Signature, args: _Values) -> Value:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return _VECTOR(left, right), code

    @overload(operation)
    def _(left, right):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda left, right: apply(left, right)) if left == right == _VECTOR else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
