"""Short vectors as values inside kernels.

Compilers vectorise long loops well, but a loop over a handful of classes badly. `Lanes` is an LLVM
vector, which becomes AVX-512, AVX2 or NEON as the processor allows. It supports
`+ - * /` with another vector or a scalar on the right. Arrays must be C-contiguous, and an `index`
is a tuple that gives the first lane's position.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 16
WORD_WIDTH = 64  # lanes whose comparison fills one word with bits
LONG_WIDTH = 256
_CACHE_LINE = 64
_INT = ir.IntType(32)


def padded(length: int) -> int:
    """Round `length` up to whole vectors."""
    return -(-length // WIDTH) * WIDTH


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float32) -> np.ndarray:
    """Allocate zeros that start on a cache line, so that no vector straddles two."""
    n_bytes = np.dtype(dtype).itemsize
    for length in shape:
        n_bytes *= length
    raw = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)


class Lanes(types.Type):
    """The Numba type of a vector of `width` numbers."""

    def __init__(self, dtype: Any, width: int = WIDTH) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Lanes({dtype}, {width})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.width))


def _instruction(result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `emit(code, *values)`; `result_type` maps the argument types."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            code = _Code(context, builder, signature.args[0].types)
            return emit(code, *cgutils.unpack_tuple(builder, packed[0]))

        def typer(typing_context: Any, *arguments: Any) -> Any:
            return result_type(*arguments)(types.StarArgTuple.from_types(arguments)), generate

        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typer)

    return define


class _Code:
    """Emits LLVM for one instruction whose first argument is an array or a vector."""

    def __init__(self, context: Any, builder: Any, argument_types: tuple[Any, ...]) -> None:
        self.context, self.builder, self.types = context, builder, argument_types
        first = argument_types[0]
        self.lanes = first if isinstance(first, Lanes) else Lanes(first.dtype)
        self.vector = context.get_value_type(self.lanes)
        self.alignment = context.get_abi_sizeof(self.vector.element)
        self.suffix = f"v{self.lanes.width}f{8 * self.alignment}"

    def shuffle(self, first: Any, second: Any, picks: Any) -> Any:
        order = ir.Constant(ir.VectorType(_INT, len(picks)), list(picks))
        return self.builder.shuffle_vector(first, second, order)

    def repeat(self, scalar: Any) -> Any:
        one = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT(0))
        return self.shuffle(one, one, [0] * self.lanes.width)

    def operand(self, value: Any, position: int) -> Any:
        """Return the argument at `position` as a vector, repeating a scalar."""
        if isinstance(self.types[position], Lanes):
            return value
        return self.repeat(
            self.context.cast(self.builder, value, self.types[position], self.lanes.dtype)
        )

    def lanes_where(self, relation: str, bound: Any) -> Any:
        numbers = ir.VectorType(_INT, self.lanes.width)(list(range(self.lanes.width)))
        return self.builder.icmp_signed(
            relation, numbers, self.repeat(self.builder.trunc(bound, _INT))
        )

    def pointer(self, array: Any, index: Any, argument: int = 0) -> Any:
        context, builder = self.context, self.builder
        array_type, index_type = self.types[argument : argument + 2]
        positions = [
            context.cast(builder, position, kind, types.intp)
            for position, kind in zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
        ]
        view = context.make_array(array_type)(context, builder, array)
        address = cgutils.get_item_pointer(
            context, builder, array_type, view, positions, boundscheck=context.enable_boundscheck
        )
        return builder.bitcast(address, self.vector.as_pointer())

    def rows(self, matrix: Any, index: Any, argument: int) -> list[Any]:
        """Return the addresses of `WIDTH` vectors, one below the other."""
        builder = self.builder
        view = self.context.make_array(self.types[argument])(self.context, builder, matrix)
        stride = cgutils.unpack_tuple(builder, view.strides)[-2]
        first = self.pointer(matrix, index, argument)
        return [
            cgutils.pointer_add(builder, first, builder.mul(stride, stride.type(k)))
            for k in range(WIDTH)
        ]

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)

    def larger(self, first: Any, second: Any) -> Any:
        return self.builder.select(self.exceeds(first, second), first, second)

    def exceeds(self, first: Any, second: Any) -> Any:
        if isinstance(self.lanes.dtype, types.Float):
            return self.builder.fcmp_ordered(">", first, second)
        return self.builder.icmp_unsigned(">", first, second)

    def halves(self, vector: Any) -> list[Any]:
        width = vector.type.count
        parts = range(width // 2), range(width // 2, width)
        return [self.shuffle(vector, vector, part) for part in parts]

    def store(self, vector: Any, address: Any) -> None:
        address = self.builder.bitcast(address, vector.type.as_pointer())
        self.builder.store(vector, address, align=self.alignment)

    def store_in_pieces(self, vector: Any, address: Any, count: Any) -> None:
        """Store the whole vector, or else a piece for each binary digit of `count`."""
        builder, element = self.builder, self.vector.element
        is_whole = builder.icmp_signed(">=", count, _INT(vector.type.count))
        with builder.if_else(is_whole) as (whole, part):
            with whole:
                self.store(vector, address)
            with part:
                address = builder.bitcast(address, element.as_pointer())
                while vector.type.count > 1:
                    low, high = self.halves(vector)
                    length = builder.and_(count, _INT(low.type.count))
                    is_due = cgutils.as_bool_bit(builder, length)
                    with builder.if_then(is_due):
                        self.store(low, address)
                    address = builder.gep(address, [length])
                    vector = builder.select(is_due, high, low)

    def reduce(self, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the lanes pairwise, in an order that is the same on every processor."""
        while vector.type.count > 1:
            vector = combine(*self.halves(vector))
        return self.builder.extract_element(vector, _INT(0))


_gives_lanes = _instruction(lambda array, *_: Lanes(array.dtype))
_gives_same = _instruction(lambda vector, *_: vector)
_gives_scalar = _instruction(lambda vector: vector.dtype)
_gives_nothing = _instruction(lambda *_: types.none)


@_gives_lanes
def filled(code: _Code, array: Any, scalar: Any) -> Any:
    """Return a vector of the array's element type with `scalar` in every lane."""
    return code.operand(scalar, 1)


@_gives_lanes
def load(code: _Code, array: Any, index: Any) -> Any:
    """Read a whole vector."""
    return code.builder.load(code.pointer(array, index), align=code.alignment, typ=code.vector)


@_gives_nothing
def store(code: _Code, array: Any, index: Any, vector: Any) -> None:
    """Write a whole vector."""
    code.store(vector, code.pointer(array, index))


@_gives_lanes
def load_some(code: _Code, array: Any, index: Any, count: Any, fill: Any) -> Any:
    """Read at most `count` lanes, and put `fill` in the others."""
    place = code.pointer(array, index), _INT(code.alignment), code.lanes_where("<", count)
    return code.call(
        f"llvm.masked.load.{code.suffix}.p0", code.vector, *place, code.operand(fill, 3)
    )


@_gives_nothing
def store_some(code: _Code, array: Any, index: Any, count: Any, vector: Any) -> None:
    """Write at most `count` lanes; `count` must not be negative."""
    address = code.pointer(array, index)
    if "+avx512f" in code.context.codegen().magic_tuple()[2]:
        place = address, _INT(code.alignment), code.lanes_where("<", count)
        code.call(f"llvm.masked.store.{code.suffix}.p0", ir.VoidType(), vector, *place)
    else:  # elsewhere a masked store is missing or, on AMD, many times slower
        code.store_in_pieces(vector, address, code.builder.trunc(count, _INT))


@_gives_same
def with_lane(code: _Code, vector: Any, lane: Any, scalar: Any) -> Any:
    """Replace one lane; a `lane` outside the vector changes nothing."""
    return code.builder.select(code.lanes_where("==", lane), code.operand(scalar, 2), vector)


@_gives_same
def maximum(code: _Code, vector: Any, other: Any) -> Any:
    """Take the larger value in each lane."""
    return code.larger(vector, code.operand(other, 1))


@_gives_same
def minimum(code: _Code, vector: Any, other: Any) -> Any:
    """Take the smaller value in each lane."""
    other = code.operand(other, 1)
    return code.builder.select(code.exceeds(vector, other), other, vector)


@_gives_scalar
def total(code: _Code, vector: Any) -> Any:
    """Add up the lanes."""
    return code.reduce(vector, code.builder.fadd)


@_gives_scalar
def largest(code: _Code, vector: Any) -> Any:
    """Return the largest lane."""
    return code.reduce(vector, code.larger)


@_instruction(lambda vector, _: types.int64)
def count_below(code: _Code, vector: Any, scalar: Any) -> Any:
    """Count the lanes that are less than `scalar`."""
    is_below = code.builder.fcmp_ordered("<", vector, code.operand(scalar, 1))
    bits = code.builder.bitcast(is_below, ir.IntType(code.lanes.width))
    return code.builder.ctpop(code.builder.zext(bits, ir.IntType(64)))


@_instruction(lambda vector: types.UniTuple(Lanes(vector.dtype, vector.width // 2), 2))
def halves(code: _Code, vector: Any) -> Any:
    """Split a vector into its low and high half."""
    return cgutils.pack_array(code.builder, code.halves(vector))


@_instruction(lambda low, high: Lanes(low.dtype, 2 * low.width))
def join(code: _Code, low: Any, high: Any) -> Any:
    """Undo `halves`."""
    return code.shuffle(low, high, range(2 * code.lanes.width))


@_gives_nothing
def prefetch(code: _Code, array: Any, index: Any) -> None:
    """Ask for an element's cache line ahead of its use."""
    read, keep, data = _INT(0), _INT(3), _INT(1)
    address = code.builder.bitcast(code.pointer(array, index), cgutils.voidptr_t)
    code.call("llvm.prefetch.p0", ir.VoidType(), address, read, keep, data)


@_instruction(lambda array: Lanes(array.dtype, LONG_WIDTH))
def load_long(code: _Code, array: Any) -> Any:
    """Read an array of `LONG_WIDTH` unsigned integers as one vector of several registers."""
    long = ir.VectorType(code.vector.element, LONG_WIDTH)
    data = code.context.make_array(code.types[0])(code.context, code.builder, array).data
    return code.builder.load(code.builder.bitcast(data, long.as_pointer()), align=1, typ=long)


@_instruction(lambda array, _: Lanes(array.dtype, WORD_WIDTH))
def load_word(code: _Code, array: Any, index: Any) -> Any:
    """Read `WORD_WIDTH` unsigned integers."""
    wide = ir.VectorType(code.vector.element, WORD_WIDTH)
    address = code.builder.bitcast(code.pointer(array, index), wide.as_pointer())
    return code.builder.load(address, align=1, typ=wide)


@_gives_nothing
def transpose(code: _Code, source: Any, index: Any, target: Any, place: Any) -> None:
    """Write the transpose of a square of `WIDTH` x `WIDTH` from one matrix to another."""
    reading, writing = code.rows(source, index, 0), code.rows(target, place, 2)
    rows = [code.builder.load(row, align=1, typ=code.vector) for row in reading]
    half = WIDTH // 2
    weaves = [[k // 2 + k % 2 * WIDTH + first for k in range(WIDTH)] for first in (0, half)]
    for _ in range(WIDTH.bit_length() - 1):  # log2(WIDTH) perfect shuffles make a transpose
        rows = [code.shuffle(rows[k], rows[k + half], w) for k in range(half) for w in weaves]
    for row, address in zip(rows, writing, strict=True):
        code.store(row, address)


def _comparison(relation: str) -> Any:
    def compare(code: _Code, vector: Any, scalar: Any) -> Any:
        return code.builder.icmp_unsigned(relation, vector, code.operand(scalar, 1))

    return _instruction(lambda vector, _: Lanes(types.boolean, vector.width))(compare)


equal, unequal, above = _comparison("=="), _comparison("!="), _comparison(">")


@_gives_same
def replace(code: _Code, vector: Any, mask: Any, scalar: Any) -> Any:
    """Put `scalar` in the lanes where `mask` is true."""
    return code.builder.select(mask, code.operand(scalar, 2), vector)


@_instruction(lambda mask: types.UniTuple(types.uint64, mask.width // 64))
def as_bits(code: _Code, mask: Any) -> Any:
    """Pack a mask into 64-bit words."""
    parts = [range(first, first + 64) for first in range(0, code.lanes.width, 64)]
    words = [code.builder.bitcast(code.shuffle(mask, mask, part), ir.IntType(64)) for part in parts]
    return cgutils.pack_array(code.builder, words)


def _define_operator(for_floats: str, for_integers: str, *symbols: Any) -> None:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _Code(context, builder, signature.args)
        name = for_floats if isinstance(code.lanes.dtype, types.Float) else for_integers
        return getattr(builder, name)(values[0], code.operand(values[1], 1))

    def typer(typing_context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Lanes) else None

    for symbol in symbols:
        type_callable(symbol)(typer)
        lower_builtin(symbol, Lanes, Lanes)(emit)
        lower_builtin(symbol, Lanes, types.Number)(emit)


_define_operator("fadd", "add", operator.add, operator.iadd)
_define_operator("fsub", "sub", operator.sub, operator.isub)
_define_operator("fmul", "mul", operator.mul, operator.imul)
_define_operator("fdiv", "udiv", operator.truediv, operator.itruediv)
_define_operator("and_", "and_", operator.and_)
