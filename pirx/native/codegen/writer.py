"""The text of the generated C function, with its sizes and its faults.

No text from a program is written here: names are made up, numbers are printed, and messages stay in `Site`s.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from pirx.errors import RunError, fault
from pirx.ir import Dim, Location, dims
from pirx.ir.inference import Comparison, Guard, fill_message
from pirx.ir.location import UNKNOWN
from pirx.ir.types import F64, I64, DType
from pirx.native.codegen.nodes import Scalar, Shape
from pirx.native.codegen.scalars import held_type, integer_literal

MAX_FAULT_VALUES = 32  # as in csrc/runtime/runtime.h
_MAX_BITS = 40  # of a count of elements
_MAX_HOT_LINES = 2500
_FEW_TERMS, _RECENT = 6, 64
_VECTOR_FUNCTIONS = re.compile(r"px_(exp|log)_f64\(")


class Site(NamedTuple):
    """A place that may fault. The C reports its number, and for each `{}` of the message one 64-bit value."""

    kind: str
    message: str
    location: Location
    dtypes: tuple[str, ...]
    """What each value is. A float is reported as the bits of a float64."""

    def error(self, values: Sequence[int]) -> RunError:
        words = zip(map(np.int64, values), map(np.dtype, self.dtypes), strict=False)
        shown = ((word.view(F64) if dtype.kind == "f" else word).astype(dtype) for word, dtype in words)
        return fault(self.kind, fill_message(self.message, shown), self.location)


class HostCall(NamedTuple):
    """An op that the C asks its host to run, by its number."""

    name: str
    attrs: dict[str, Any]
    operands: Sequence[tuple[str, int]]
    """The dtype and the rank of each."""
    location: Location


class Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.location: Location = UNKNOWN
        self.sites: dict[Site, int] = {}
        self.host_calls: list[HostCall] = []
        self.numpy_loops: dict[tuple[str, str], int] = {}
        """The number of each, by the name of its ufunc and the letter of its dtype."""
        self.functions: dict[tuple[str, str], str] = {}
        """The name of each helper function, by its parameters and body. Equal ones are compiled once."""
        self.files = {"runtime.c": None}
        """What the code needs from csrc/."""
        self.headers = dict.fromkeys(["kernels.h", "scalar.h"])
        self.notes: list[tuple[Location, str]] = []
        """How each loop over elements runs, for people."""
        self.loop_depth = 0
        self.charges = 0
        self.speculation: list[str] = []
        """Code that runs whether or not its branch is taken faults only if these conditions hold."""
        self._depth = 1
        self._numbers = itertools.count()
        self._known: dict[Hashable, Any] = {}  # what the enclosing C blocks have worked out, oldest first

    @property
    def is_hot(self) -> bool:
        """Whether the code here is worth its time in the C compiler, which grows quickly with a function's length."""
        return self.loop_depth > 0 and len(self.lines) < _MAX_HOT_LINES

    @property
    def unrolling(self) -> int:
        """The most elements to write out one by one, in place of a loop."""
        return 8 if self.is_hot else 1

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header} {{".lstrip())
        self._depth += 1
        mark = len(self._known)
        yield
        while len(self._known) > mark:
            self._known.popitem()
        self._depth -= 1
        self.line("}")

    def name(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def variable(self, dtype: DType, code: str, is_constant: bool = True) -> Scalar:
        name = self.name()
        self.line(f"{'const ' * is_constant}{held_type(dtype)} {name} = {code};")
        return Scalar(dtype, name)

    def function(self, parameters: str, body: str) -> str:
        return self.functions.setdefault((parameters, body), f"loop{len(self.functions)}")

    def call_kernel(self, name: str, structure: str, fields: str, *arguments: str) -> None:
        self.notes.append((self.location, f"the vector kernel `{name}`"))
        with self.block(""):  # so that the structures of all calls share one place on the stack
            self.line(f"const {structure} call = {fields};")
            self.require_success(f"{name}({', '.join(['context', '&call', *arguments])})")

    def mark(self, line: int) -> None:
        """In a profiling build, tell the host that the code for another source line starts here."""
        self.line(f"context->mark(context, {line});")

    def note_sequential(self) -> None:
        """Note that the compiler cannot vectorize the loop around this block."""
        self._known["sequential"] = True

    def tuned(self, code: str) -> str:
        """pirx's own `exp` and `log` are made for vectors. For one number, the C library's are quicker."""
        return _VECTOR_FUNCTIONS.sub(r"__builtin_\1(", code) if "sequential" in self._known else code

    def charge(self, work: Dim) -> None:
        """Count work towards the next look for an interrupt."""
        if self.loop_depth:
            self.charges += 1
            self.line(f"budget -= px_min({self.size(work)}, PX_POLL_WORK);")

    # Sizes

    def is_bound(self, name: str) -> bool:
        return dims.symbol(name) in self._known

    def bind(self, name: str, code: str) -> None:
        self._known[dims.symbol(name)] = code

    def as_dim(self, scalar: Scalar, prefix: str = "\x02") -> Dim:
        """An i64 as a dimension, only to be added and multiplied: it may be negative, which a symbol never is."""
        if scalar.constant is not None:
            return int(scalar.constant)
        self.bind(prefix + scalar.code, scalar.code)
        return dims.symbol(prefix + scalar.code)

    def size(self, dim: Dim) -> str:
        """A C variable or literal for `dim`. It wraps around, so a size must have passed `checked_size`."""
        if isinstance(dim, int):
            return integer_literal(dim)
        if dim not in self._known:
            code = dims.fold(
                self._shortened(dim), integer_literal, self._symbol, lambda kind, a, b: f"px_{kind}_i64({a}, {b})"
            )
            self._known[dim] = self.variable(I64, code).code
        return str(self._known[dim])

    def _shortened(self, dim: Dim) -> Dim:
        """A long sum from one that was just worked out. Else a size that keeps growing would take quadratic code."""
        if isinstance(dim, int) or len(dim.terms) <= _FEW_TERMS:
            return dim
        for base in list(itertools.islice(reversed(self._known), _RECENT)):
            if isinstance(base, dims.Expr) and abs(len(dim.terms) - len(base.terms)) <= 2:
                monomial, coefficient = next(iter(base.terms.items()))
                factor = dim.terms.get(monomial, 0) // coefficient
                rest = dim - factor * base
                if isinstance(rest, int) or len(rest.terms) <= 2:
                    return factor * self.as_dim(Scalar(I64, self._known[base])) + rest
        return dim

    def scalar(self, dim: Dim) -> Scalar:
        return Scalar(I64, self.size(dim), dim if isinstance(dim, int) else None)

    def sizes(self, shape: Shape) -> str:
        return ", ".join(map(self.size, shape)) or "0"

    def _symbol(self, name: str) -> str:
        return str(self._known[dims.symbol(name)])

    def _watched(self, dim: Dim, operands: Sequence[Any]) -> str:
        """The C for `dim`, which sets `overflowed` if a step of it does."""

        def lookup(name: str) -> str:
            index = dims.operand_index(name)
            return self._symbol(name) if index is None else str(operands[index].code)

        def apply(kind: str, a: str, b: str) -> str:
            is_watched = kind in ("add", "subtract", "multiply")
            return f"px_watched_{kind}({a}, {b}, &overflowed)" if is_watched else f"px_{kind}_i64({a}, {b})"

        def number(value: int) -> str:
            return integer_literal(value) if -(2**63) <= value < 2**63 else "(overflowed = 1)"

        return dims.fold(self._shortened(dim), number, lookup, apply)

    def checked_size(self, dim: Dim, operands: Sequence[Any] = ()) -> str:
        """A size from an op's rule, which may name its `operands`. It faults if it is past 64 bits."""
        if isinstance(dim, int) or dim in self._known:
            return self.size(dim)
        code = self._watched(dim, operands)
        if "overflowed" in code:
            self.line("overflowed = 0;")
            code = self.variable(I64, code).code
            self.fault_if("overflowed", "MemoryError", "a size is past 64 bits")
        if all(dims.operand_index(name) is None for name in dims.symbols(dim)):
            self._known[dim] = code
        return code

    def holds(self, comparison: Comparison, operands: Sequence[Any] = ()) -> str:
        left, right = (self._watched(side, operands) for side in (comparison.left, comparison.right))
        code = f"{left} {comparison.relation} {right}"
        return f"(overflowed = 0, {code} && !overflowed)" if "overflowed" in code else code

    def guard(self, guard: Guard, operands: Sequence[Any]) -> None:
        condition = " || ".join(self.holds(option, operands) for option in guard.options) or "0"
        if self._is_new(("holds", condition)):
            values = [Scalar(I64, self._watched(value, operands)) for value in guard.values]
            self.fault_if(f"!({condition})", guard.error, guard.message, *values)

    def require_memory_for(self, shape: Shape) -> None:
        """Fault unless the elements could fit in some memory. After it, no product of these sizes overflows."""
        if all(isinstance(size, int) for size in shape):
            if dims.less_equal(dims.product(size or 1 for size in shape), 2**_MAX_BITS):
                return
        elif not self._is_new(("fits", *sorted(map(str, shape)))):
            return
        sizes = [Scalar(I64, self.checked_size(size)) for size in shape]
        message = f"an array of shape ({', '.join(['{}'] * len(shape))}) is too big"
        test = f"px_too_big({len(shape)}, (i64[]){{{self.sizes(shape)}}})"
        if self.is_hot:  # small sizes need no call
            test = f"(u64)({' | '.join(size.code for size in sizes)}) >> {_MAX_BITS // len(shape)} && {test}"
        self.fault_if(test, "MemoryError", message, *sizes)

    def once(self, key: Hashable, write: Callable[[], Scalar]) -> Scalar:
        """What `write` gives, unless this block or one around it has that already."""
        if key not in self._known:
            self._known[key] = write()
        result: Scalar = self._known[key]
        return result

    def _is_new(self, fact: Hashable) -> bool:
        is_new = fact not in self._known
        self._known[fact] = True
        return is_new

    # Faults

    def fault_if(self, condition: str, kind: str, message: str, *values: Scalar) -> None:
        values = values[:MAX_FAULT_VALUES]
        site = Site(kind, message, self.location, tuple(value.dtype.name for value in values))
        number = self.sites.setdefault(site, len(self.sites))
        words = [f"px_bits_f64({value.code})" if value.dtype.kind == "f" else value.code for value in values]
        report = f"px_fault(context, {number}, {len(words)}{''.join(f', (i64)({word})' for word in words)})"
        self.line(f"if ({' && '.join([f'PX_UNLIKELY({condition})', *self.speculation])}) return {report};")

    def require_success(self, code: str) -> None:
        """`code` gives zero when memory runs out."""
        self.fault_if(f"!{code}", "MemoryError", "out of memory")
