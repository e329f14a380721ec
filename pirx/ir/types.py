"""The types of values, and their text form."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from pirx.errors import ArgumentTypeError, LimitError
from pirx.ir import dims
from pirx.ir.dims import Dim
from pirx.ir.limits import MAX_DIM_WEIGHT, MAX_RANK, MAX_SIZE
from pirx.ir.scanner import IDENTIFIER, Scanner, quote

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, Any]

DTYPES: dict[str, DType] = {
    "bool": np.dtype(bool),
    **{f"{kind}{bits}": np.dtype(f"{kind}{bits // 8}") for kind in "iu" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (16, 32, 64)},
}
"""The dtypes other than complex ones, by their short names."""
ALL_DTYPES: dict[str, DType] = {**DTYPES, "c64": np.dtype("c8"), "c128": np.dtype("c16")}
SHORT_NAMES = {dtype: name for name, dtype in ALL_DTYPES.items()}
BOOL, I64, F32, F64, C64, C128 = (ALL_DTYPES[name] for name in ("bool", "i64", "f32", "f64", "c64", "c128"))


def as_dtype(spelling: Any) -> DType:
    """The supported dtype, in native byte order, that NumPy reads `spelling` as."""
    try:
        dtype = np.dtype(spelling)
    except (TypeError, ValueError, SyntaxError):
        raise ArgumentTypeError(f"{spelling!r} is not a dtype") from None
    if dtype not in SHORT_NAMES:
        dtype = dtype.newbyteorder("=") if dtype.kind in "iufc" else dtype
        if dtype not in SHORT_NAMES:
            raise ArgumentTypeError(
                f"dtype {dtype} is not supported: use bool, an integer, float16 to 64, or complex64 or 128"
            )
    return ALL_DTYPES[SHORT_NAMES[dtype]]


def complex_dtype(dtype: DType) -> DType:
    """The narrowest complex dtype that holds the float or complex `dtype`."""
    return as_dtype(np.promote_types(dtype, C64))


def part_dtype(dtype: Any) -> DType:
    """The dtype of the real and imaginary parts of a complex `dtype`."""
    return F32 if dtype == C64 else F64


def as_pairs(array: Array) -> Array:
    """A complex array as a real one, with a last axis for the two parts."""
    return np.stack([array.real, array.imag], -1)


def from_pairs(pairs: Array) -> Array:
    return np.ascontiguousarray(pairs).view(complex_dtype(pairs.dtype))[..., 0]


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: DType
    shape: tuple[Dim, ...] = ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return dims.product(self.shape)

    def __str__(self) -> str:
        return f"{SHORT_NAMES[self.dtype]}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True, slots=True)
class ListType:
    """A list of tensors of one dtype and rank, whose sizes may differ."""

    dtype: DType
    rank: int

    def __str__(self) -> str:
        return f"list<{SHORT_NAMES[self.dtype]}[{','.join('?' * self.rank)}]>"


@dataclass(frozen=True, slots=True)
class OpaqueType:
    """A type that a foreign file declares and pirx has no form for. Only its importer reads `description`."""

    description: str

    def __str__(self) -> str:
        return f"opaque<{quote(self.description)}>"


Type: TypeAlias = TensorType | ListType | OpaqueType
INDEX = TensorType(I64)
PREDICATE = TensorType(BOOL)


def type_of(array: Array | np.generic) -> TensorType:
    return TensorType(as_dtype(array.dtype), array.shape)


def shape_of(type_: Type) -> tuple[Dim, ...]:
    """The dimensions that a type spells out: none, unless it is a tensor."""
    return type_.shape if isinstance(type_, TensorType) else ()


def is_complex(type_: Type) -> bool:
    return not isinstance(type_, OpaqueType) and type_.dtype.kind == "c"


def same_kind(a: Type, b: Type) -> bool:
    """Whether two types differ at most in sizes."""
    if isinstance(a, TensorType) and isinstance(b, TensorType):
        return a.dtype == b.dtype and a.rank == b.rank
    return a == b


_NUMBER = re.compile(r"[0-9]{1,19}")
_EXTREMUM = re.compile(r"(?:min|max)(?=\s*\()")
_SUMS = {"+": "add", "-": "subtract"}
_PRODUCTS = {"*": "multiply", "//": "floor_divide", "%": "remainder"}
_OPERATOR = {"sum": re.compile(r"[+-]"), "product": re.compile(r"\*|//|%")}


def _combine(kind: str, a: Dim, b: Dim) -> Dim:
    result = dims.OPERATIONS[kind](a, b)
    if not within_limits(result):
        raise LimitError(f"a dimension has more than {MAX_DIM_WEIGHT} terms and factors, or a number past 64 bits")
    return result


def within_limits(dim: Dim) -> bool:
    if isinstance(dim, int):
        return abs(dim) <= MAX_SIZE
    return dim.weight <= MAX_DIM_WEIGHT and dim.largest <= MAX_SIZE


def scan_dim(scanner: Scanner) -> Dim:
    total = _scan_product(scanner)
    while sign := scanner.match(_OPERATOR["sum"]):
        total = _combine(_SUMS[sign], total, _scan_product(scanner))
    return total


def _scan_product(scanner: Scanner) -> Dim:
    total = _scan_factor(scanner)
    while sign := scanner.match(_OPERATOR["product"]):
        total = _combine(_PRODUCTS[sign], total, _scan_factor(scanner))
    return total


def _scan_factor(scanner: Scanner) -> Dim:
    if number := scanner.match(_NUMBER):
        return _combine("add", int(number), 0)
    with scanner.nested():
        if scanner.accept("-"):
            return -_scan_factor(scanner)
        function = scanner.match(_EXTREMUM)
        if not scanner.accept("("):
            name = scanner.name(IDENTIFIER, "a size")
            return dims.symbol(name) if is_symbol_name(name) else scanner.fail("a printable name for a size")
        dim = scan_dim(scanner)
        if function:
            scanner.expect(",")
            dim = _combine(f"{function}imum", dim, scan_dim(scanner))
        scanner.expect(")")
        return dim


def is_symbol_name(name: str) -> bool:
    return bool(name) and name.isprintable()


def scan_type(scanner: Scanner) -> Type:
    if scanner.accept("opaque<"):
        opaque = OpaqueType(scanner.string())
        scanner.expect(">")
        return opaque
    is_list = scanner.accept("list<")
    start = scanner.position
    dtype = ALL_DTYPES.get(scanner.match(IDENTIFIER) or "")
    if dtype is None:
        scanner.position = start
        scanner.fail(f"a dtype ({', '.join(ALL_DTYPES)})")
    scanner.expect("[")
    result: TensorType | ListType
    if is_list:
        result = ListType(dtype, len(scanner.separated(lambda: scanner.expect("?"), "]")))
        scanner.expect(">")
    else:
        result = TensorType(dtype, tuple(scanner.separated(lambda: scan_dim(scanner), "]")))
    if result.rank > MAX_RANK:
        raise LimitError(f"a tensor has rank {result.rank}; the limit is {MAX_RANK}")
    return result


@lru_cache(maxsize=4096)
def parse_type(text: str) -> Type:
    """The inverse of `str` on a type."""
    scanner = Scanner(text)
    result = scan_type(scanner)
    scanner.expect_end()
    return result
