"""Eight floats held in vector registers, for use within kernels.

numba vectorises only long loops over memory. A row's distances to a few centers are neither, and
are three times faster written with these. Importing this module loads numba.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

WIDTH = 8

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_HALF = ir.VectorType(ir.DoubleType(), 4)
_FUSED = ("contract",)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _Lanes()
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind, indices = signature.args[0], zip(arguments[1:3], signature.args[1:3], strict=True)
    array = context.make_array(kind)(context, builder, arguments[0])
    place = [context.cast(builder, value, own, types.intp) for value, own in indices]
    first = cgutils.get_item_pointer(context, builder, kind, array, place)
    return builder.bitcast(first, _VECTOR.as_pointer())


def _spread(builder: Any, number: Any, kind: Any = _VECTOR) -> Any:
    first = builder.insert_element(kind(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


def _load(_typing: Any, table: Any, row: Any, column: Any) -> Any:
    """table[row, column : column + WIDTH], of a C-ordered table that is wide enough."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _LANES(table, row, column), generate


def _store(_typing: Any, table: Any, row: Any, column: Any, first: Any, second: Any) -> Any:
    """table[row, column : column + WIDTH] = first + second"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        builder.store(builder.fadd(arguments[3], arguments[4]), address, align=8)
        return context.get_dummy_value()

    return types.none(table, row, column, first, second), generate


def _plus_product(_typing: Any, total: Any, number: Any, lanes: Any) -> Any:
    """total + number * lanes"""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        product = builder.fmul(_spread(builder, arguments[1]), arguments[2], flags=_FUSED)
        return builder.fadd(arguments[0], product, flags=_FUSED)

    return _LANES(total, types.float64, lanes), generate


def _plus_square(_typing: Any, total: Any, number: Any, lanes: Any) -> Any:
    """total + (number - lanes)²"""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        gap = builder.fsub(_spread(builder, arguments[1]), arguments[2])
        return builder.fadd(arguments[0], builder.fmul(gap, gap, flags=_FUSED), flags=_FUSED)

    return _LANES(total, types.float64, lanes), generate


def _add_four(_typing: Any, table: Any, row: Any, column: Any, number: Any, four: Any) -> Any:
    """table[row, column : column + 4] += number * four, for a tuple of floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(
            _address(context, builder, signature, arguments), _HALF.as_pointer()
        )
        lanes = _HALF(None)
        for place, value in enumerate(cgutils.unpack_tuple(builder, arguments[4])):
            lanes = builder.insert_element(lanes, value, ir.IntType(32)(place))
        product = builder.fmul(_spread(builder, arguments[3], _HALF), lanes, flags=_FUSED)
        builder.store(
            builder.fadd(builder.load(address, align=8), product, flags=_FUSED), address, align=8
        )
        return context.get_dummy_value()

    return types.none(table, row, column, types.float64, four), generate


load, store, plus_product, plus_square, add_four = map(
    intrinsic, (_load, _store, _plus_product, _plus_square, _add_four)
)
