"""Reductions, scans, sorts and normalizations."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import reduce

from pirx.ir import Operation, Value, dims
from pirx.ir.types import BOOL, DTYPES, F32, F64, I64, DType
from pirx.native.codegen import nests, nodes, scalars
from pirx.native.codegen.generator import Generator, lowers
from pirx.native.codegen.nests import Nest, local
from pirx.native.codegen.nodes import Apply, Loop, Node, Pick, Scalar, Shape, View
from pirx.native.codegen.scalars import cast, elementwise, held_type, literal

_COMBINERS = {
    **dict.fromkeys(("reduce_sum", "cumsum"), "add"),
    **dict.fromkeys(("reduce_prod", "cumprod"), "multiply"),
    **dict.fromkeys(("reduce_max", "cummax"), "maximum"),
    **dict.fromkeys(("reduce_min", "cummin"), "minimum"),
    "reduce_any": "logical_or",
    "reduce_all": "logical_and",
}
_RUN_KERNELS = {"add": "px_sum", "maximum": "px_largest", "minimum": "px_smallest"}
_SIMD_OPERATORS = {"add": "+", "maximum": "max", "minimum": "min"}
_BLOCK, _COLUMNS = 512, 2048  # a block of columns is wider, so that the processor sees rows to fetch ahead
_ROWS_AT_ONCE, _SMALL_NODE = 4, 6
_FEW, _SHORT_RUN = 8, 64


def _identity(combiner: str, dtype: DType) -> Scalar:
    if combiner in ("maximum", "minimum"):
        return scalars.extreme(dtype, lowest=combiner == "maximum")
    return literal(combiner in ("multiply", "logical_and"), dtype)


Each = Callable[..., AbstractContextManager[None]]
"""Opens a vectorized loop over the `count` elements of a block, whose counter is `k`. It may name a reduction."""


@contextmanager
def _blocks(nest: Nest, loop: Loop, is_outermost: bool = False, size: int = _BLOCK) -> Iterator[Each]:
    """Cut `loop` into blocks that fit on the stack."""

    @contextmanager
    def each(reduction: str = "") -> Iterator[None]:
        pragma = f'_Pragma("omp simd reduction({reduction})")' if reduction else "PX_SIMD"
        with nest.block(f"{pragma} for (i64 k = 0; k < count; k++)"), nest.counting((loop.axis, "(j + k)")):
            yield

    first, last = ("begin", "end") if is_outermost else ("0", nest.size(loop.size))
    with nest.block(f"for (i64 j = {first}, count; (count = px_min({size}, {last} - j)) > 0; j += {size})"):
        yield each


@contextmanager
def _column_blocks(nest: Nest, kept: Sequence[Loop], size: int = _BLOCK) -> Iterator[Each]:
    with nest.loops(kept[:-1], is_outermost=True), _blocks(nest, kept[-1], len(kept) == 1, size) as each:
        yield each


def _flags_behind(node: Node) -> Node | None:
    """The bools that `node` converts to integers, if it does no more and they come from arrays of single bytes."""
    if not isinstance(node, Apply) or node.template != f"({held_type(node.dtype)}){{0}}" or node.args[0].dtype != BOOL:
        return None
    return node.args[0] if all(view.dtype.itemsize == 1 for view in nodes.views(node)) else None


class _Reduction:
    """The nest for one reduction. Sums of floats are kept in float64, over blocks that are summed pairwise."""

    def __init__(self, nest: Nest, combiner: str, node: Node, target: View) -> None:
        self.nest, self.combiner, self.node, self.target = nest, combiner, scalars.widened(node), target
        sum_dtype = F64 if node.dtype.kind == "f" else DTYPES[f"u{8 * node.dtype.itemsize}"]  # unsigned, so it may wrap
        self.dtype = sum_dtype if combiner == "add" else self.node.dtype
        self.column_type = "u8" if self.dtype == BOOL else held_type(self.dtype)
        self.identity = _identity(combiner, self.dtype).code

    def _add(self, total: str, node: Node) -> None:
        part = local(self.dtype, self.nest.value(cast(node, self.dtype)))
        if self.combiner == "add":
            self.nest.line(f"{total} += {part.code};")
        else:
            combined = elementwise(self.combiner, local(self.dtype, total), part)
            self.nest.line(f"{total} = {self.nest.value(combined)};")

    def along_rows(self, kept: Sequence[Loop], reduced: Sequence[Loop]) -> None:
        """For when the elements that are combined are the neighbours in memory."""
        nest, node = self.nest, self.node
        with nest.loops(kept, is_outermost=True):
            nest.line(f"{held_type(self.dtype)} total = {self.identity};")
            if node.dtype.kind == "f" and self.combiner in _RUN_KERNELS and reduced:
                with nest.loops(reduced[:-1]):
                    self._add_run(reduced[-1])
            elif self.combiner in ("logical_or", "logical_and") and reduced:
                with nest.loops(reduced[:-1]):
                    self._test_run(reduced[-1])
            elif self.combiner == "add" and reduced and (flags := _flags_behind(node)):
                with nest.loops(reduced[:-1]):
                    self._count_run(flags, reduced[-1])
            else:
                sign = _SIMD_OPERATORS.get(self.combiner)
                with nest.loops(reduced, pragma=f'_Pragma("omp simd reduction({sign}:total)")' if sign else ""):
                    self._add("total", node)
            nest.assign(self.target, cast(local(self.dtype, "total"), self.target.dtype))

    def _test_run(self, loop: Loop) -> None:
        """`any` and `all` stop at the first block that decides them."""
        nest, sign = self.nest, "!" * (self.combiner == "logical_and")
        width = min((view.dtype.itemsize for view in nodes.views(self.node)), default=1)
        with _blocks(nest, loop) as each:
            nest.line(f"if ({sign}total) break;")
            nest.line(f"u{8 * min(width, 8)} decides = 0;")
            with each("|:decides"):
                nest.line(f"decides |= {sign}{nest.value(self.node)};")
            nest.line(f"total = {sign}decides{' != 0' * (not sign)};")

    def _count_run(self, flags: Node, loop: Loop) -> None:
        """Counts a block in 16 bits, which puts more elements in a vector than the total's dtype would."""
        nest = self.nest
        with _blocks(nest, loop) as each:
            nest.line("u16 found = 0;")
            with each("+:found"):
                nest.line(f"found += {nest.value(flags)};")
            nest.line("total += found;")

    def _add_run(self, loop: Loop) -> None:
        nest, node, c_type = self.nest, self.node, held_type(self.node.dtype)
        kernel = f"{_RUN_KERNELS[self.combiner]}_{c_type}"
        nest.writer.files[f"reduce_{c_type}.c"] = None
        if nest.counters and not isinstance(loop.size, int):  # a call for each would cost more than a short one
            with nest.block(f"if ({nest.size(loop.size)} < {_FEW})"):
                nest.line(f"{c_type} few = {_identity(self.combiner, node.dtype).code};")
                with nest.loops([loop]):
                    nest.line(f"few = {nest.value(elementwise(self.combiner, local(node.dtype, 'few'), node))};")
                self._add("total", local(node.dtype, "few"))
            nest.line("else")
        if isinstance(node, View) and node.strides[loop.axis] == 1:
            with nest.block(""):
                self._add("total", local(node.dtype, f"{kernel}(&{nest.place(node)}, {nest.size(loop.size)})"))
            return
        with _blocks(nest, loop) as each:
            nest.line(f"_Alignas(PX_ALIGNMENT) {c_type} run[{_BLOCK}];")
            with each():
                nest.line(f"run[k] = {nest.value(node)};")
            self._add("total", local(node.dtype, f"{kernel}(run, count)"))

    def down_columns(self, kept: Sequence[Loop], reduced: Sequence[Loop]) -> None:
        """For when neighbours in memory belong to neighbouring results."""
        nest = self.nest
        with _column_blocks(nest, kept, _COLUMNS) as each_column:
            nest.line(f"_Alignas(PX_ALIGNMENT) {self.column_type} totals[{_COLUMNS}];")
            with each_column():
                nest.line(f"totals[k] = {self.identity};")
            is_cheap = len(nodes.walk(self.node)) <= _SMALL_NODE and not dims.less_equal(kept[-1].size, _SHORT_RUN)
            with nest.loops(reduced[:-1]):
                self._add_rows(each_column, reduced[-1], [_ROWS_AT_ONCE, 1] if is_cheap else [1])
            with each_column():
                nest.assign(self.target, cast(local(self.dtype, "totals[k]"), self.target.dtype))

    def _add_rows(self, each_column: Each, rows: Loop, steps: Sequence[int]) -> None:
        """Several rows in one step, in their order, share the load and the store of each total."""
        nest = self.nest
        nest.line("i64 row = 0;")
        for step in steps:
            with nest.block(f"for (; row + {step} <= {nest.size(rows.size)}; row += {step})"), each_column():
                nest.line(f"{self.column_type} total = totals[k];")
                for ahead in range(step):
                    with nest.counting((rows.axis, f"(row + {ahead})")):
                        self._add("total", self.node)
                nest.line("totals[k] = total;")


def _allocate_without(g: Generator, dtype: DType, node: Node, shape: Shape, axes: Sequence[int]) -> tuple[View, View]:
    """Room for a result that lacks `axes`, laid out like `node`; and the same, broadcast along them."""
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    order = [kept.index(axis) for axis in nodes.natural_order(node, shape) if axis in kept]
    result = g.memory.allocate(dtype, [shape[axis] for axis in kept], order)
    return result, nodes.rearranged(result, [kept.index(axis) if axis in kept else None for axis in range(len(shape))])


def _loops_around(node: Node, target: View, shape: Shape, axes: Sequence[int]) -> list[Loop]:
    kept = [axis for axis in nodes.natural_order(node, shape) if axis not in axes]
    return nodes.merge_loops(shape, kept, nodes.views(target, node))


def reduced(g: Generator, combiner: str, node: Node, shape: Shape, axes: Sequence[int]) -> Node:
    """`node` combined along `axes` by the elementwise primitive `combiner`."""
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    is_in_a_loop = g.writer.is_hot or any(shape[axis] != 1 for axis in kept)
    elements = nests.unrolled(shape, axes, scalars.widened(node), most=9 if is_in_a_loop else 1)
    if elements is not None and len(nodes.walk(node)) <= 16:
        parts = [nodes.rearrange(part, kept) for (part,) in elements] or [_identity(combiner, node.dtype)]
        if combiner == "add" and node.dtype.kind == "f":
            parts.insert(0, literal(0, parts[0].dtype))  # NumPy's sums start from +0
        return cast(reduce(lambda a, b: elementwise(combiner, a, b), parts), node.dtype)
    result, target = _allocate_without(g, node.dtype, node, shape, axes)
    order = nodes.natural_order(node, shape)
    outer = _loops_around(node, target, shape, axes)
    inner = nodes.merge_loops(shape, [axis for axis in order if axis in axes], nodes.views(node))
    nest = Nest(g.writer)
    is_down = bool(outer and inner) and order.index(outer[-1].axis) > order.index(inner[-1].axis)
    if is_down and len(outer) == 1 and dims.less_equal(outer[0].size, _SHORT_RUN):
        outer.insert(0, Loop(1, outer[0].axis))  # one task takes all columns, so their totals stay in registers

    def write(element: Node, is_vectorized: bool) -> None:
        reduction = _Reduction(nest, combiner, element, target)
        (reduction.down_columns if is_down else reduction.along_rows)(outer, inner)

    if inner:
        nest.by_strides(node, (outer if is_down else inner)[-1].axis, write)
    else:
        write(node, True)
    nest.call(outer, dims.product(shape[axis] for axis in kept) * (dims.product(shape[axis] for axis in axes) + 1))
    return result


@lowers(*(name for name in _COMBINERS if name.startswith("reduce_")), streams=True)
def reduction(g: Generator, op: Operation) -> Node:
    x = op.operands[0]
    return reduced(g, _COMBINERS[op.name], g.node(x), g.shape(x), op.attrs["axes"])


def _find_by_blocks(nest: Nest, node: Node, loop: Loop, is_max: bool) -> None:
    """For integers: vectors find the first block that holds the extreme, and only that is read one by one."""
    name, beats = ("max", ">") if is_max else ("min", "<")
    with _blocks(nest, loop) as each:
        nest.line(f"{held_type(node.dtype)} top = best;")
        with each(f"{name}:top"):
            value = nest.value(node)
            nest.line(f"top = {value} {beats} top ? {value} : top;")
        nest.line(f"if (top {beats} best) best = top, found = j;")
    with nest.block(f"for (; found + 1 < {nest.size(loop.size)}; found++)"), nest.counting((loop.axis, "found")):
        nest.line(f"if ({nest.value(node)} == best) break;")


@lowers("argmax", "argmin")
def find_extreme(g: Generator, op: Operation) -> Node:
    node, shape, axis = g.node(op.operands[0]), g.shape(op.operands[0]), op.attrs["axis"]
    result, target = _allocate_without(g, I64, node, shape, [axis])
    outer, nest, c_type = _loops_around(node, target, shape, [axis]), Nest(g.writer), held_type(node.dtype)
    order, length, is_max = nodes.natural_order(node, shape), nest.size(shape[axis]), op.name == "argmax"

    def consider(best: str, found: str) -> None:
        """The first NaN wins. There is no branch to mispredict."""
        with nest.counting((axis, "at")):
            value = nest.value(node)
        wins = nest.declare(BOOL, f"!({value} {'<=' if is_max else '>='} {best}) & ({best} == {best})")
        nest.line(f"{found} = {wins} ? at : {found};")
        nest.line(f"{best} = {wins} ? {value} : {best};")

    if outer and order.index(outer[-1].axis) > order.index(axis):
        with _column_blocks(nest, outer) as each_column:
            nest.line(f"{c_type} best[{_BLOCK}];")
            nest.line(f"i64 found[{_BLOCK}];")
            with each_column():
                nest.line(f"best[k] = {nest.value(node)}, found[k] = 0;")
            with nest.block(f"for (i64 at = 1; at < {length}; at++)"), each_column():
                consider("best[k]", "found[k]")
            with each_column():
                nest.assign(target, local(I64, "found[k]"))
    else:
        with nest.loops(outer, is_outermost=True):
            nest.line(f"{c_type} best = {nest.value(node)};")
            nest.line("i64 found = 0;")
            if isinstance(node, View) and node.dtype in (F32, F64) and node.strides[axis] == 1:
                g.writer.files[f"reduce_{c_type}.c"] = None
                found = f"px_find_extreme_{c_type}(&{nest.place(node)}, {length}, {int(is_max)})"
                nest.line(f"if ({length} > {_SHORT_RUN}) found = {found};")
                nest.line("else")
            elif node.dtype.kind in "iu":
                with nest.block(f"if ({length} > {_SHORT_RUN})"):
                    _find_by_blocks(nest, node, Loop(shape[axis], axis), is_max)
                nest.line("else")
            is_open = f" && best != {int(is_max)}" if node.dtype == BOOL else ""
            with nest.block(f"for (i64 at = 1; at < {length}{is_open}; at++)"):
                consider("best", "found")
            nest.assign(target, local(I64, "found"))
    nest.call(outer, dims.product(shape))
    return result


@lowers(*(name for name in _COMBINERS if name.startswith("cum")))
def scan(g: Generator, op: Operation) -> Node:
    node, shape, axis = g.node(op.operands[0]), g.shape(op.operands[0]), op.attrs["axis"]
    target = g.memory.allocate(node.dtype, shape, nodes.natural_order(node, shape))
    outer, nest, total = _loops_around(node, target, shape, [axis]), Nest(g.writer), local(node.dtype, "total")
    with nest.loops(outer, is_outermost=True):
        nest.line(f"{held_type(node.dtype)} total = 0;")
        with nest.block(f"for (i64 k = 0; k < {nest.size(shape[axis])}; k++)"), nest.counting((axis, "k")):
            value = local(node.dtype, nest.value(node))
            nest.line(f"total = k ? {nest.value(elementwise(_COMBINERS[op.name], total, value))} : {value.code};")
            nest.assign(target, total)
    nest.call(outer, dims.product(shape))
    return target


def _rows_along(g: Generator, value: Value, axis: int) -> tuple[list[int], str]:
    """An order with `axis` innermost; and as C arguments, the number of rows and their length."""
    shape = g.shape(value)
    others = [other for other in nodes.natural_order(g.node(value), shape) if other != axis]
    return [*others, axis], g.writer.sizes([dims.product(shape[other] for other in others), shape[axis]])


@lowers("sort", "argsort")
def sort(g: Generator, op: Operation) -> Node:
    x, axis = op.operands[0], op.attrs["axis"]
    node = g.in_memory(x) if op.name == "sort" else g.node(x)
    template = {"f": f"px_sort_key_{held_type(node.dtype)}({{0}})", "i": "(u64){0} ^ UINT64_C(1) << 63"}
    order, rows = _rows_along(g, x, axis)
    positions = g.memory.materialize(Apply(I64, template.get(node.dtype.kind, "{0}"), (node,)), g.shape(x), order)
    g.writer.files["sort.c"] = None
    g.writer.require_success(f"px_argsort(context, (u64 *){nests.address(g.writer, positions)}, {rows})")
    if not isinstance(node, View) or node.buffer is None or op.name == "argsort":
        return positions
    row = nodes.advanced(node, axis, 0, 0)
    return Pick(
        node.buffer, nests.stepped(g.writer, nests.position(row.strides, row.offset), positions, node.strides[axis])
    )


def _normalize(g: Generator, x: Value, axis: int, kernel: str, *arguments: str) -> View:
    """Call a kernel on the float32 rows of `x`, in place if nothing else needs them. Other dtypes were expanded."""
    assert x.tensor_type.dtype == F32
    order, rows = _rows_along(g, x, axis)
    if nodes.is_dense(g.node(x), g.shape(x), order) and not g.memory.take_over(x, order):
        source, target = g.in_memory(x), g.memory.allocate(F32, g.shape(x), order)
    else:
        source = target = g.own(x, order)
    g.writer.files |= {"normalize.c": None, "reduce_f32.c": None}
    addresses = (nests.address(g.writer, view) for view in (source, target))
    g.writer.line(f"{kernel}(context, {', '.join([*addresses, rows, *arguments])});")
    g.writer.charge(x.tensor_type.size)
    return target


@lowers("softmax")
def softmax(g: Generator, op: Operation) -> Node:
    return _normalize(g, op.operands[0], op.attrs["axis"], "px_softmax_f32")


@lowers("layer_norm")
def layer_norm(g: Generator, op: Operation) -> Node:
    x, *vectors = op.operands
    g.memory.take_over(x)  # first, since it moves whatever else reads that memory
    addresses = [nests.address(g.writer, g.memory.dense(g.node(value), g.shape(value))) for value in vectors]
    epsilon = literal(op.attrs["epsilon"], F32).code
    return _normalize(g, x, len(g.shape(x)) - 1, "px_layer_norm_f32", *addresses, epsilon)
