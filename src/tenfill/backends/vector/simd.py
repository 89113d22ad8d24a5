"""One vector register as a Numba value, so that one source serves AVX-512, AVX2 and NEON.

Arrays are C-contiguous and addressed by a flat offset, without bounds checks. Vectors support
`+`, `-`, `*` and `/`. Everything here works only inside a kernel.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
VECTOR_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
TILE_ROWS = 8  # Enough independent sums to hide an FMA's latency, and few enough for 16 registers.

_INT32 = ir.IntType(32)
_FAST = ("contract", "nsz")


def padded_width(rank: int, dtype: Any) -> int:
    """The columns of a table that holds `rank` of them in whole vectors and whole tiles."""
    step = max(VECTOR_BYTES // np.dtype(dtype).itemsize, TILE_ROWS)
    return max(-(-rank // step), 1) * step


class Vector(types.Type):  # type: ignore[misc]
    """As many floats of one kind as a register holds."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = 8 * VECTOR_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.lanes))


class _Code:
    """Emits the instructions of one operation, whose first argument gives the kind of float."""

    def __init__(self, context: Any, builder: Any, signature: Any) -> None:
        self.context, self.builder, self.first = context, builder, signature.args[0]
        self.lanes = Vector(self.first.dtype).lanes
        self.vector = context.get_value_type(Vector(self.first.dtype))
        self.suffix = f"v{self.lanes}f{self.first.dtype.bitwidth}"

    def data(self, array: Any) -> Any:
        return self.context.make_array(self.first)(self.context, self.builder, array).data

    def at(self, pointer: Any, offset: Any) -> Any:
        return self.builder.gep(pointer, [ir.IntType(64)(offset) if isinstance(offset, int) else offset])

    def load(self, pointer: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, self.vector.as_pointer()), align=4)

    def store(self, pointer: Any, value: Any) -> None:
        self.builder.store(value, self.builder.bitcast(pointer, self.vector.as_pointer()), align=4)

    def shuffle(self, left: Any, right: Any, picks: list[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.VectorType(_INT32, self.lanes)(picks))

    def splat(self, scalar: Any) -> Any:
        single = self.builder.insert_element(self.vector(ir.Undefined), scalar, _INT32(0))
        return self.shuffle(single, single, [0] * self.lanes)

    def call(self, name: str, result: Any, *args: Any, flags: tuple[str, ...] = ()) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, args, fastmath=flags)


def _operation(result: str, *arguments: str) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `emit(code, *values)`, from the kinds of its result and arguments."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def typer(context: Any, first: Any, *_: Any) -> Any:
            kinds = {"array": first, "vector": Vector(first.dtype), "float": first.dtype}
            kinds |= {"int": types.intp, "bool": types.boolean, "none": types.none}

            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                value = emit(_Code(context, builder, signature), *values)
                return context.get_dummy_value() if value is None else value

            return kinds[result](*(kinds[kind] for kind in arguments)), generate

        typer.__signature__ = inspect.signature(emit)  # type: ignore[attr-defined]
        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typer)

    return decorate


@_operation("int", "array")
def lanes_of(code: _Code, array: Any) -> Any:
    """How many of the array's floats a vector holds: a constant to the compiler."""
    return ir.IntType(64)(code.lanes)


@_operation("vector", "array", "int")
def load(code: _Code, array: Any, offset: Any) -> Any:
    """The vector at `offset`."""
    return code.load(code.at(code.data(array), offset))


@_operation("none", "array", "int", "vector")
def store(code: _Code, array: Any, offset: Any, value: Any) -> None:
    """Write a vector at `offset`."""
    code.store(code.at(code.data(array), offset), value)


@_operation("vector", "array", "float")
def splat(code: _Code, array: Any, scalar: Any) -> Any:
    """A vector of the array's kind with `scalar` in every lane."""
    return code.splat(scalar)


@_operation("none", "array", "int")
def prefetch(code: _Code, array: Any, offset: Any) -> None:
    """Start to bring the line at `offset` into the second-level cache."""
    address = code.builder.bitcast(code.at(code.data(array), offset), cgutils.voidptr_t)
    code.call("prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(2), _INT32(1))


@_operation("vector", "vector")
def root(code: _Code, value: Any) -> Any:
    """The square root of each lane."""
    return code.call(f"sqrt.{code.suffix}", code.vector, value)


@_operation("vector", "vector", "vector")
def larger(code: _Code, left: Any, right: Any) -> Any:
    """The larger of each pair of lanes; `right` where `left` is NaN."""
    return code.builder.select(code.builder.fcmp_ordered(">", left, right), left, right)


@_operation("vector", "vector", "vector")
def flush(code: _Code, value: Any, least: Any) -> Any:
    """Zero in the lanes whose size is below `least`."""
    small = code.builder.fcmp_ordered("<", code.call(f"fabs.{code.suffix}", code.vector, value), least)
    return code.builder.select(small, code.vector(None), value)


@_operation("float", "vector")
def total(code: _Code, value: Any) -> Any:
    """The sum of the lanes."""
    zero = code.vector.element(-0.0)
    return code.call(f"vector.reduce.fadd.{code.suffix}", zero.type, zero, value, flags=("reassoc",))


@_operation("none", "array", "int")
def transpose(code: _Code, array: Any, offset: Any) -> None:
    """Transpose, in place, the square whose rows are the `lanes` vectors from `offset`."""
    lanes, half, start = code.lanes, code.lanes // 2, code.at(code.data(array), offset)
    rows = [code.load(code.at(start, row * lanes)) for row in range(lanes)]
    weaves = [[first + lane // 2 + lane % 2 * lanes for lane in range(lanes)] for first in (0, half)]
    for _ in range(lanes.bit_length() - 1):
        rows = [code.shuffle(rows[row], rows[row + half], weave) for row in range(half) for weave in weaves]
    for row, value in enumerate(rows):
        code.store(code.at(start, row * lanes), value)


@_operation("none", "array", "int", "int", "int", "array", "int", "int", "int", "array", "int", "int", "bool")
def add_outer_products(
    code: _Code,
    floats: Any,
    left: Any,
    step: Any,
    spacing: Any,
    vectors: Any,
    right: Any,
    width: Any,
    count: Any,
    out: Any,
    at: Any,
    stride: Any,
    fresh: Any,
) -> None:
    """Sum `count` outer products of `TILE_ROWS` floats and one vector, holding the sums in registers.

    Product t takes float i at `left + t * step + i * spacing`, and its vector at `right + t * width`.
    Sum i is added to the vector of `out` at `at + i * stride`, or replaces it if `fresh`.
    """
    builder, first = code.builder, code.at(code.data(out), at)
    starts = code.at(code.data(floats), left), code.at(code.data(vectors), right)
    targets = [code.at(first, builder.mul(stride, stride.type(row))) for row in range(TILE_ROWS)]
    sums = [cgutils.alloca_once_value(builder, code.vector(None)) for _ in targets]
    with cgutils.for_range(builder, count) as loop:
        own, other = (
            code.at(start, builder.mul(loop.index, by))
            for start, by in zip(starts, (step, width), strict=True)
        )
        vector = code.load(other)
        for row, slot in enumerate(sums):
            scalar = builder.load(code.at(own, builder.mul(spacing, spacing.type(row))))
            term = builder.fmul(code.splat(scalar), vector, flags=_FAST)
            builder.store(builder.fadd(builder.load(slot), term, flags=_FAST), slot)
    with builder.if_then(builder.not_(fresh)):
        for target, slot in zip(targets, sums, strict=True):
            builder.store(builder.fadd(builder.load(slot), code.load(target)), slot)
    for target, slot in zip(targets, sums, strict=True):
        code.store(target, builder.load(slot))


@intrinsic  # type: ignore[untyped-decorator]
def _call(typing: Any, address: Any, arguments: Any) -> Any:
    """Call the compiled function at `address`, which returns nothing, with a tuple of `arguments`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, convention = list(arguments), context.call_conv
        function = builder.inttoptr(values[0], convention.get_function_type(types.none, kinds).as_pointer())
        convention.call_function(
            builder, function, types.none, kinds, cgutils.unpack_tuple(builder, values[1])
        )
        return context.get_dummy_value()

    return types.none(address, arguments), generate


call: Any = _call


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    def typer(left: Any, right: Any) -> Any:
        return left if isinstance(left, Vector) and left == right else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values, flags=_FAST)

    for function in operators:
        type_callable(function)(lambda context: typer)
        lower_builtin(function, Vector, Vector)(generate)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)
