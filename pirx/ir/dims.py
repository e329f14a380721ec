"""Dimensions: ints, or normalized integer polynomials over symbols and `// % min max`.

`==` on dimensions compares normal forms. Whether two sizes are equal is a question for `equal`, which may not know.
Division and remainder follow NumPy: they round down, and a zero divisor gives zero.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import TypeAlias, TypeVar

from pirx.errors import LimitError
from pirx.ir.limits import MAX_PRODUCT_TERMS
from pirx.ir.scanner import IDENTIFIER, quote_unless

T = TypeVar("T")
Dim: TypeAlias = "int | Expr"
Bounds: TypeAlias = tuple[float, float]  # ints, or infinities


@dataclass(frozen=True, order=True, slots=True)
class Atom:
    """A factor that is not a polynomial. `kind` is "size", "integer" (both symbols) or a key of `OPERATIONS`."""

    text: str
    kind: str = field(compare=False)
    name: str = field(default="", compare=False)
    args: tuple[Dim, ...] = field(default=(), compare=False)


Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """A dimension that is not a constant: a sum of products of atoms."""

    __slots__ = ("largest", "symbols", "terms", "text", "weight")

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = dict(sorted(terms.items(), key=lambda term: (-len(term[0]), term[0])))
        self.text = _format(self.terms)
        atoms = [atom for monomial in self.terms for atom in monomial]
        names = (name for atom in atoms for name in (symbols(*atom.args) if atom.args else (atom.name,)))
        self.symbols: tuple[str, ...] = tuple(dict.fromkeys(names))
        self.weight: int = len(self.terms) + sum(1 + sum(map(weight, atom.args)) for atom in atoms)
        numbers = (*self.terms.values(), *(arg for atom in atoms for arg in atom.args))
        self.largest: int = max(item.largest if isinstance(item, Expr) else abs(item) for item in numbers)
        """The magnitude of the largest number anywhere in it."""

    def __repr__(self) -> str:
        return self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.text == other.text

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other)

    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floor_divide(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floor_divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return remainder(self, other)

    def __rmod__(self, other: Dim) -> Dim:
        return remainder(other, self)


@lru_cache(maxsize=1 << 14)
def _add(a: Expr, b: Dim) -> Dim:
    terms = dict(a.terms)
    for monomial, coefficient in _terms(b).items():
        terms[monomial] = terms.get(monomial, 0) + coefficient
    return _from_terms(terms)


@lru_cache(maxsize=1 << 14)
def _multiply(a: Expr, b: Dim) -> Dim:
    if len(a.terms) * len(_terms(b)) > MAX_PRODUCT_TERMS:
        raise LimitError(f"a product of sizes multiplies out to more than {MAX_PRODUCT_TERMS:,} terms")
    terms: dict[Monomial, int] = {}
    for (left, x), (right, y) in itertools.product(a.terms.items(), _terms(b).items()):
        monomial = tuple(sorted(left + right))
        terms[monomial] = terms.get(monomial, 0) + x * y
    return _from_terms(terms)


def _terms(dim: Dim) -> Mapping[Monomial, int]:
    return dim.terms if isinstance(dim, Expr) else {(): dim} if dim else {}


def _from_terms(terms: Mapping[Monomial, int]) -> Dim:
    terms = {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}
    return Expr(terms) if any(terms) else terms.get((), 0)


def _format(terms: Mapping[Monomial, int]) -> str:
    text = ""
    for monomial, coefficient in sorted(terms.items(), key=lambda term: term[1] < 0):
        alone = len(monomial) == 1 and (coefficient == 1 or (coefficient == -1 and bool(text)))
        factors = [a.text if alone or a.kind not in ("floor_divide", "remainder") else f"({a.text})" for a in monomial]
        if abs(coefficient) != 1 or not monomial:
            factors.insert(0, str(abs(coefficient)))
        text += ("-" if coefficient < 0 else "+" if text else "") + "*".join(factors)
    return text


def _only_atom(dim: Dim) -> Atom | None:
    if isinstance(dim, Expr) and len(dim.terms) == 1:
        ((monomial, coefficient),) = dim.terms.items()
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    return None


def _apply(kind: str, a: Dim, b: Dim) -> Expr:
    if kind in ("minimum", "maximum"):
        a, b = sorted((a, b), key=lambda dim: (isinstance(dim, int), str(dim)))
        text = f"{kind[:3]}({a},{b})"
    else:
        left, right = (str(d) if symbol_name(d) is not None or str(d).isdigit() else f"({d})" for d in (a, b))
        text = f"{left}{'//' if kind == 'floor_divide' else '%'}{right}"
    return Expr({(Atom(text, kind, args=(a, b)),): 1})


def symbol(name: str) -> Expr:
    """A size that is only known at run time: any integer from 0 up."""
    return Expr({(Atom(quote_unless(IDENTIFIER, name), "size", name),): 1})


@lru_cache(maxsize=256)
def operand_symbol(index: int) -> Expr:
    """The value of an op's integer operand, of either sign. Type rules see these; types never hold them."""
    return Expr({(Atom(f"${index}", "integer", f"\0{index}"),): 1})


def operand_index(name: str) -> int | None:
    """Which operand the symbol `name` stands for, if it came from `operand_symbol`."""
    return int(name[1:]) if name.startswith("\0") else None


def symbol_name(dim: Dim) -> str | None:
    """The name, if `dim` is a bare symbol."""
    atom = _only_atom(dim)
    return atom.name if atom is not None and not atom.args else None


def symbols(*dims: Dim) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for dim in dims if isinstance(dim, Expr) for name in dim.symbols))


def weight(dim: Dim) -> int:
    return dim.weight if isinstance(dim, Expr) else 1


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def exact_quotient(a: Dim, b: Dim) -> Dim | None:
    """The polynomial `q` with `q * b == a`, if long division finds one. It equals `a // b` unless `b` is zero."""
    if b == 0:
        return None
    lead, scale = next(iter(_terms(b).items()))
    quotient: Dim = 0
    for _ in range(2 * weight(a)):
        if a == 0:
            return quotient
        monomial, coefficient = next(iter(_terms(a).items()))
        rest = list(monomial)
        for atom in lead:
            if atom not in rest:
                return None
            rest.remove(atom)
        if coefficient % scale:
            return None
        step = _from_terms({tuple(rest): coefficient // scale})
        quotient, a = quotient + step, a - step * b
    return None


def floor_divide(a: Dim, b: Dim) -> Dim:
    if a == 0 or b == 0:
        return 0
    if isinstance(b, Expr):
        exact = exact_quotient(a, b) if bounds(b)[0] > 0 else None
        return _apply("floor_divide", a, b) if exact is None else exact
    if isinstance(a, int):
        return a // b
    return floor_divide(-a, -b) if b < 0 else _divide_by_constant(a, b)


def _divide_by_constant(a: Expr, divisor: int) -> Dim:
    whole = _from_terms({m: c // divisor if c > 0 or not m else -(-c // divisor) for m, c in a.terms.items()})
    rest = a - whole * divisor
    if isinstance(rest, int):
        return whole
    if next(iter(rest.terms.values())) < 0:
        return whole - floor_divide(divisor - 1 - rest, divisor)
    offset = rest.terms.get((), 0)
    common = math.gcd(divisor, *(c for m, c in rest.terms.items() if m))
    if common > 1:
        return whole + floor_divide(_from_terms({m: c // common for m, c in rest.terms.items()}), divisor // common)
    inner = _only_atom(rest - offset)
    if inner is not None and inner.kind == "floor_divide" and isinstance(inner.args[1], int):
        return whole + floor_divide(inner.args[0] + offset * inner.args[1], inner.args[1] * divisor)
    low, high = bounds(rest)
    if math.isfinite(low) and math.isfinite(high) and low // divisor == high // divisor:
        return whole + int(low // divisor)
    return whole + _apply("floor_divide", rest, divisor)


def remainder(a: Dim, b: Dim) -> Dim:
    if b == 0 or exact_quotient(a, b) is not None:
        return 0
    # Spelling `a % k` through `//` lets `n + -n % k` be seen as a multiple of k.
    return a - b * floor_divide(a, b) if isinstance(b, int) else _apply("remainder", a, b)


def minimum(a: Dim, b: Dim) -> Dim:
    return a if less_equal(a, b) else b if less_equal(b, a) else _apply("minimum", a, b)


def maximum(a: Dim, b: Dim) -> Dim:
    if less_equal(b, a):
        return a
    if less_equal(a, b):
        return b
    for clamped, floor in ((a, b), (b, a)):  # max(max(n-1,0)-1,0) is max(n-2,0)
        offset = _terms(clamped).get((), 0)
        inner = _only_atom(clamped - offset)
        if inner is not None and inner.kind == "maximum" and less_equal(inner.args[1] + offset, floor):
            return maximum(inner.args[0] + offset, floor)
    return _apply("maximum", a, b)


#: The arithmetic of dimensions, under the names of the primitives that do the same to values.
OPERATIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": floor_divide,
    "remainder": remainder,
    "minimum": minimum,
    "maximum": maximum,
}


def fold(dim: Dim, constant: Callable[[int], T], lookup: Callable[[str], T], apply: Callable[[str, T, T], T]) -> T:
    """Compute `dim` in another domain. `apply` takes a key of `OPERATIONS`."""
    if isinstance(dim, int):
        return constant(dim)

    def factor(atom: Atom) -> T:
        if not atom.args:
            return lookup(atom.name)
        a, b = (fold(arg, constant, lookup, apply) for arg in atom.args)
        return apply(atom.kind, a, b)

    def term(monomial: Monomial, coefficient: int) -> T:
        factors = [factor(atom) for atom in monomial]
        if coefficient != 1 or not factors:
            factors.append(constant(coefficient))
        return reduce(lambda a, b: apply("multiply", a, b), factors)

    first, *rest = sorted(dim.terms.items(), key=lambda item: item[1] < 0)
    total = term(*first)
    for monomial, coefficient in rest:
        total = apply("add" if coefficient > 0 else "subtract", total, term(monomial, abs(coefficient)))
    return total


def substitute(dim: Dim, sizes: Mapping[str, Dim]) -> Dim:
    """`dim` with the symbols in `sizes` replaced: an int, if they all are."""
    if isinstance(dim, int) or not any(name in sizes for name in dim.symbols):
        return dim

    def lookup(name: str) -> Dim:
        index = operand_index(name)
        return sizes[name] if name in sizes else symbol(name) if index is None else operand_symbol(index)

    return fold(dim, lambda number: number, lookup, lambda kind, a, b: OPERATIONS[kind](a, b))


def _multiply_bounds(a: Bounds, b: Bounds) -> Bounds:
    corners = [x * y if x and y else 0 for x in a for y in b]
    return min(corners), max(corners)


def _atom_bounds(atom: Atom) -> Bounds:
    if not atom.args:
        return (0 if atom.kind == "size" else -math.inf), math.inf
    (a_low, a_high), (b_low, b_high) = (bounds(arg) for arg in atom.args)
    if atom.kind == "minimum":
        return min(a_low, b_low), min(a_high, b_high)
    if atom.kind == "maximum":
        return max(a_low, b_low), max(a_high, b_high)
    if atom.kind == "remainder":
        return min(b_low + 1, 0), max(b_high - 1, 0)
    if b_low == b_high and b_low > 0:
        return _scale_down(a_low, b_low), _scale_down(a_high, b_low)
    return (min(a_low, 0), max(a_high, 0)) if b_low >= 0 else (-math.inf, math.inf)


def _scale_down(bound: float, divisor: float) -> float:
    return bound if bound in (math.inf, -math.inf) else bound // divisor


@lru_cache(maxsize=1 << 14)
def _lower_bound(dim: Dim, effort: int) -> float:
    if isinstance(dim, int):
        return dim
    low: float = 0
    for monomial, coefficient in dim.terms.items():
        start: Bounds = (coefficient, coefficient)
        low += reduce(_multiply_bounds, map(_atom_bounds, monomial), start)[0]
    # Intervals forget that atoms share symbols, as in `n - min(n, 4)`, so open the heaviest atom up as well.
    compound = [m[0] for m in dim.terms if len(m) == 1 and m[0].args and m[0].kind != "remainder"]
    if not effort or not compound:
        return low
    atom = max(compound, key=lambda candidate: len(candidate.text))
    coefficient = dim.terms[(atom,)]
    rest = _from_terms({m: c for m, c in dim.terms.items() if m != (atom,)})
    a, b = atom.args
    if atom.kind != "floor_divide":
        cases = [_lower_bound(rest + coefficient * arg, effort - 1) for arg in (a, b)]
        return max(low, max(cases) if (atom.kind == "maximum") == (coefficient > 0) else min(cases))
    if isinstance(b, int):
        scaled = _lower_bound(rest * b + coefficient * (a - (b - 1) if coefficient > 0 else a), effort - 1)
        return max(low, -_scale_down(-scaled, b))
    return low


def bounds(dim: Dim) -> Bounds:
    """A lowest and a highest value that `dim` cannot pass."""
    return (dim, dim) if isinstance(dim, int) else (_lower_bound(dim, 4), -_lower_bound(-dim, 4))


def less_equal(a: Dim, b: Dim) -> bool | None:
    """True if proved, False if refuted, None if it is not known."""
    low, high = bounds(b - a)
    return True if low >= 0 else False if high < 0 else None


def equal(a: Dim, b: Dim) -> bool | None:
    """True if proved, False if refuted, None if it is not known."""
    if a == b:
        return True
    low, high = bounds(a - b)
    return True if low == high == 0 else False if low > 0 or high < 0 else None
