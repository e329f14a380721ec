"""Loop nests over nodes. Each becomes a C function of its own, so that equal ones are compiled once."""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from pirx.ir import Dim, dims
from pirx.ir.types import I64, DType, part_dtype
from pirx.native.codegen import nodes
from pirx.native.codegen.nodes import Apply, Buffer, Loop, Node, Order, Pick, Scalar, Shape, View
from pirx.native.codegen.scalars import assignment, held_type, loaded, stored_type
from pirx.native.codegen.writer import Writer
from pirx.native.optimize.estimates import estimate, is_usually_one

_TASK_PARAMETERS = "const void *arguments, i64 begin, i64 end, int worker"
_STRIP, _FAR, _LONG_COPY = 128, 32, 1024
_WORD_FIELDS = {"f32": "f", "f64": "d", "u64": "u"}


def evaluate(root: Node, leaf: Callable[[Scalar | View | Buffer], str], declare: Callable[[DType, str], str]) -> str:
    """Write out one element of `root`. `leaf` gives a scalar's value, a view's element or a buffer's address."""
    codes: dict[Node, str] = {}
    for node in nodes.walk(root):
        if isinstance(node, Scalar):
            codes[node] = leaf(node)
        elif isinstance(node, Apply):
            codes[node] = declare(node.dtype, node.template.format(*(codes[arg] for arg in node.args)))
        else:
            place = leaf(node) if isinstance(node, View) else f"{leaf(node.buffer)}[{codes[node.position]}]"
            codes[node] = declare(node.dtype, loaded(node.dtype, place))
    return codes[root]


def address(writer: Writer, view: View) -> str:
    assert view.buffer is not None
    return view.buffer.pointer if view.offset == 0 else f"({view.buffer.pointer} + {writer.size(view.offset)})"


def first_place(writer: Writer, view: View) -> str:
    return f"{view.buffer.pointer}[{writer.size(view.offset)}]" if view.buffer else writer.size(view.offset)


def first_element(writer: Writer, root: Node) -> Scalar:
    """The element at index zero along every axis, in a variable."""

    def leaf(item: Scalar | View | Buffer) -> str:
        if isinstance(item, View):
            return first_place(writer, item)
        return item.pointer if isinstance(item, Buffer) else item.code

    if isinstance(root, Scalar):
        return root
    return Scalar(root.dtype, evaluate(root, leaf, lambda dtype, code: writer.variable(dtype, writer.tuned(code)).code))


class Nest:
    """The body of one function. What it needs from the caller becomes an argument as it is first used."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self._arguments: dict[tuple[str, str], str] = {}
        self._lines: list[str] = []
        self._depth = 1
        self.counters: list[tuple[int, str]] = []
        self._temporaries = 0

    def line(self, text: str) -> None:
        self._lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def _argument(self, c_type: str, code: str) -> str:
        return self._arguments.setdefault((c_type, code), f"a{len(self._arguments)}")

    def size(self, dim: Dim) -> str:
        return self.writer.size(dim) if isinstance(dim, int) else self._argument("i64", self.writer.size(dim))

    @contextmanager
    def counting(self, *counters: tuple[int, str]) -> Iterator[None]:
        """Inside, views are read at these indices. Each is an axis and its C expression."""
        self.counters += counters
        yield
        del self.counters[len(self.counters) - len(counters) :]

    @contextmanager
    def loops(self, loops: Sequence[Loop], is_outermost: bool = False, pragma: str = "") -> Iterator[None]:
        """The outermost loop of a nest runs from `begin` to `end`. `pragma` goes ahead of the innermost."""
        with ExitStack() as stack:
            for index, loop in enumerate(loops):
                name = f"i{len(self.counters)}"
                first, last = ("begin", "end") if is_outermost and not index else ("0", self.size(loop.size))
                prefix = f"{pragma} " if pragma and loop is loops[-1] else ""
                stack.enter_context(self.block(f"{prefix}for (i64 {name} = {first}; {name} < {last}; {name}++)"))
                stack.enter_context(self.counting((loop.axis, name)))
            yield

    def place(self, view: View) -> str:
        """The current element of `view`, as it is stored."""
        steps = [(name, view.strides[axis]) for axis, name in self.counters if view.strides[axis] != 0]
        terms = [name if stride == 1 else f"{name} * {self.size(stride)}" for name, stride in steps]
        if view.buffer is None:
            return " + ".join([self.size(view.offset), *terms])
        return f"{self.address(view)}[{' + '.join(terms) or 0}]"

    def address(self, view: View) -> str:
        return self._argument(f"{stored_type(view.dtype)} *", address(self.writer, view))

    def _leaf(self, item: Scalar | View | Buffer) -> str:
        if isinstance(item, View):
            return self.place(item)
        if isinstance(item, Buffer):
            return self._argument(f"{stored_type(item.dtype)} *", item.pointer)
        if item.dtype.kind == "c" and item.constant is None:  # an argument is one word
            part = held_type(part_dtype(item.dtype))
            real, imag = (self._argument(part, f"__{name}__ {item.code}") for name in ("real", "imag"))
            return f"px_complex_{part}({real}, {imag})"
        # A float literal is an argument too, so that loops which differ only in it are compiled once.
        is_inline = item.constant is not None and (item.dtype.kind != "f" or math.isnan(item.constant))
        return item.code if is_inline else self._argument(held_type(item.dtype), item.code)

    def declare(self, dtype: DType, code: str) -> str:
        self._temporaries += 1
        self.line(f"const {held_type(dtype)} t{self._temporaries} = {code};")
        return f"t{self._temporaries}"

    def value(self, node: Node) -> str:
        return evaluate(node, self._leaf, self.declare)

    def assign(self, target: View | Pick, node: Node) -> None:
        code = self.value(node)
        if isinstance(target, Pick):
            place = f"{self._leaf(target.buffer)}[{self.value(target.position)}]"
        else:
            place = self.place(target)
        self.line(assignment(target.dtype, place, code))

    def hoisted(self, axis: int, *roots: Node, written: Container[int | None] = ()) -> list[Node]:
        """`roots` for a loop along `axis`. What is the same on each turn, and is not `written`, is worked out now."""
        varying: set[Node] = set()
        for node in nodes.walk(*roots):
            is_written = isinstance(node, View | Pick) and node.buffer is not None and node.buffer.slot in written
            moves = isinstance(node, View) and node.strides[axis] != 0
            if is_written or moves or not varying.isdisjoint(nodes.children(node)):
                varying.add(node)
        fixed = (child for node in nodes.walk(*roots) if node in varying for child in nodes.children(node))
        wanted = dict.fromkeys(node for node in fixed if node not in varying and not isinstance(node, Scalar))
        values = {node: local(node.dtype, self.value(node)) for node in wanted}
        return [nodes.replaced(root, values) for root in roots]

    def by_strides(self, node: Node, axis: int, write: Callable[[Node, bool], None]) -> None:
        """Have `write` write the loops for `node`, whose innermost is along `axis`, vectorized or not.

        A size that may be broadcast at run time leaves a stride that is almost always 1. That case gets its own loops.
        """
        doubtful = {view.strides[axis]: None for view in nodes.views(node) if is_usually_one(view.strides[axis])}

        def assume_one(view: View) -> View:
            steps = (1 if at == axis and stride in doubtful else stride for at, stride in enumerate(view.strides))
            return View(view.buffer, tuple(steps), view.offset)

        if not doubtful:
            write(node, True)
            return
        with self.block(f"if ({' && '.join(f'{self.size(stride)} == 1' for stride in doubtful)})"):
            write(nodes.map_views(node, assume_one), True)
        with self.block("else"):
            write(node, False)

    def finish(self, parameters: str = _TASK_PARAMETERS) -> tuple[str, str]:
        """The name of the function, and what to pass as its parameter `arguments`."""
        unpacking, words = [], []
        for index, ((c_type, code), name) in enumerate(self._arguments.items()):
            field = "pointer" if c_type.endswith("*") else _WORD_FIELDS.get(c_type, "i")
            unpacking.append(f"    {c_type} const {name} = ({c_type})((const px_word *)arguments)[{index}].{field};")
            words.append(f"{{.{field} = {code}}}")
        function = self.writer.function(parameters, "\n".join([*unpacking, *self._lines]))
        return function, f"(px_word[]){{{', '.join(words) or '{0}'}}}"

    def call(self, outer: Sequence[Loop], work: Dim, is_parallel: bool = True) -> None:
        """Run the nest, whose outermost loops are `outer`. If those turns are independent, threads may share them."""
        writer, (function, arguments) = self.writer, self.finish()
        count = writer.size(outer[0].size if outer else 1)
        writer.charge(work)
        is_small = isinstance(work, int) and work < 1 << 16
        amount = "" if is_small or not is_parallel else f"{writer.size(work)} / 2"
        is_vectorized = any("PX_SIMD" in line or "omp simd" in line for line in self._lines)
        threads = "it is small" if is_small else "" if is_parallel else "its turns depend on each other"
        note = f"on one thread, since {threads}" if threads else "on threads when it is large"
        writer.notes.append((writer.location, f"a{' vectorized' * is_vectorized} loop over elements, {note}"))
        if work != 0:  # an empty array may have other sizes that would take for ever to count through
            call = f"{function}({arguments}, 0, {count}, 0);"
            call = f"px_parallel(context, {function}, {arguments}, {count}, {amount});" if amount else call
            is_one_loop = isinstance(work, int) or (len(outer) == 1 and outer[0].size == work)
            writer.line(f"{'' if is_one_loop else f'if ({writer.size(work)}) '}{{ {call} }}")


def unrolled(shape: Shape, axes: Sequence[int], *roots: Node, most: int) -> Iterator[list[Node]] | None:
    """If `axes` hold only a few elements: for each of them in turn, `roots` moved to that element."""
    sizes = [size for axis in axes if isinstance(size := shape[axis], int)]
    count = dims.product(sizes)
    if len(sizes) < len(axes) or not isinstance(count, int) or count > most:
        return None

    def move(view: View, flat: int) -> View:
        for axis, size in zip(reversed(axes), reversed(sizes), strict=True):
            flat, index = divmod(flat, size)
            view = nodes.advanced(view, axis, index)
        return view

    return ([nodes.map_views(root, lambda view, at=at: move(view, at)) for root in roots] for at in range(count))  # type: ignore[misc]


def _transposes(node: Node, loops: Sequence[Loop]) -> bool:
    """Whether the innermost loop is long, and jumps through memory that an outer loop reads in order."""
    return (
        len(loops) > 1
        and estimate(loops[-1].size) > _FAR
        and any(
            estimate(view.strides[loops[-1].axis]) > _FAR and any(view.strides[loop.axis] == 1 for loop in loops)
            for view in nodes.views(node)
            if view.buffer
        )
    )


def _copies_runs(target: View, source: View, loops: Sequence[Loop]) -> bool:
    """Whether the C library can do the innermost loop, which it does better if that is long. Bools are made 0 or 1."""
    if not loops or source.buffer is None or source.dtype != target.dtype or source.dtype.kind == "b":
        return False
    size, axis = loops[-1].size, loops[-1].axis
    return source.strides[axis] == target.strides[axis] == 1 and not dims.less_equal(size, _LONG_COPY)


def store(
    writer: Writer, target: View | Pick, node: Node, shape: Shape, order: Order | None = None, overlaps: bool = False
) -> None:
    """Write each element of `node` to `target`. If `target` `overlaps` itself, the writes happen in `order`."""
    order = nodes.natural_order(target, shape) if order is None else order
    elements = unrolled(shape, order, target, node, most=max(1, min(writer.unrolling, 64 // len(nodes.walk(node)))))
    if elements is not None:
        for to, element in elements:
            code = first_element(writer, element).code
            if isinstance(to, Pick):
                place = f"{to.buffer.pointer}[{first_element(writer, to.position).code}]"
            else:
                assert isinstance(to, View)
                place = first_place(writer, to)
            writer.line(assignment(to.dtype, place, code))
        return
    loops = nodes.merge_loops(shape, order, nodes.views(target, node))
    if isinstance(target, View) and (flat := as_one_run(writer, loops, target, node)):
        condition, (to, element) = flat
        assert isinstance(to, View)
        with writer.block(f"if ({condition})"):
            _store_in_loops(writer, to, element, [Loop(dims.product(shape), loops[-1].axis)], overlaps)
        with writer.block("else"):
            _store_in_loops(writer, target, node, loops, overlaps)
    else:
        _store_in_loops(writer, target, node, loops, overlaps)


def as_one_run(writer: Writer, loops: Sequence[Loop], *roots: Node) -> tuple[str, list[Node]] | None:
    """Sizes that may be broadcast at run time keep loops from merging, though they seldom are.

    If all of `loops` would then be one, this is the C that tests for it, and `roots` for a loop along the last's axis.
    """
    views = nodes.views(*roots)
    if len(loops) < 2 or not any(is_usually_one(view.strides[loops[-1].axis]) for view in views):
        return None
    steps = nodes.dense_strides([loop.size for loop in loops])
    moving = [view for view in views if any(view.strides[loop.axis] != 0 for loop in loops)]
    pairs = [(view.strides[loop.axis], step) for view in moving for loop, step in zip(loops, steps, strict=True)]
    if any(view.offset != 0 for view in moving) or any(estimate(a) != estimate(b) for a, b in pairs):
        return None
    tests = dict.fromkeys(f"{writer.size(a)} == {writer.size(b)}" for a, b in pairs if a != b)
    runs = {
        view: View(view.buffer, tuple(int(at == loops[-1].axis) for at in range(len(view.strides)))) for view in moving
    }
    return " && ".join(tests), [nodes.replaced(root, runs) for root in roots]


def _store_in_loops(writer: Writer, target: View | Pick, node: Node, loops: Sequence[Loop], overlaps: bool) -> None:
    indices = [view for view in nodes.views(target) if view.buffer is not None and view is not target]
    is_independent = bool(loops) and all(view.strides[loops[-1].axis] == 0 for view in indices)
    if is_independent and isinstance(target, Pick):  # repeated indices may also come from a broadcast
        is_independent = any(view.strides[loops[-1].axis] != 0 for view in nodes.views(target))
    nest, written = Nest(writer), [target.buffer.slot] if target.buffer else []

    def write(element: Node, is_vectorized: bool) -> None:
        pragma = "PX_SIMD" * is_vectorized
        if isinstance(target, View) and isinstance(element, View) and _copies_runs(target, element, loops):
            first, count = ("begin", "end - begin") if len(loops) == 1 else ("0", nest.size(loops[-1].size))
            with nest.loops(loops[:-1], is_outermost=True), nest.counting((loops[-1].axis, first)):
                places = f"&{nest.place(target)}, &{nest.place(element)}"
                nest.line(f"__builtin_memmove({places}, (size_t)({count}) * {target.dtype.itemsize});")
            return
        if overlaps or not _transposes(element, loops):
            with nest.loops(loops[:-1], is_outermost=True):
                to: Node = target
                if len(loops) > 1:
                    to, element = nest.hoisted(loops[-1].axis, target, element, written=written)
                assert isinstance(to, View | Pick)
                with nest.loops(loops[-1:], is_outermost=len(loops) == 1, pragma=pragma):
                    nest.assign(to, element)
            return
        length = nest.size(loops[-1].size)  # in strips, so that each cache line that is read serves several rows
        with (
            nest.block(f"for (i64 j = 0; j < {length}; j += {_STRIP})"),
            nest.loops(loops[:-1], is_outermost=True),
            nest.block(f"{pragma} for (i64 k = j; k < px_min(j + {_STRIP}, {length}); k++)"),
            nest.counting((loops[-1].axis, "k")),
        ):
            nest.assign(target, element)

    if is_independent:
        nest.by_strides(node, loops[-1].axis, write)
    else:
        write(node, False)
    nest.call(loops, dims.product(loop.size for loop in loops), is_parallel=not overlaps)


def local(dtype: DType, code: str) -> Scalar:
    """A variable of the nest itself. It is marked as a constant so that it does not become an argument."""
    return Scalar(dtype, code, float("nan"))


def position(strides: Sequence[Dim], offset: Dim = 0) -> View:
    return View(None, tuple(strides), offset)


def stepped(writer: Writer, start: Node, index: Node, stride: Dim) -> Node:
    """The position `start + index * stride`."""
    return Apply(I64, "{0} + {1} * {2}", (start, index, writer.scalar(stride)))
