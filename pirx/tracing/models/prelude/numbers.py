"""The functions of `math` and of Python's ints that loop."""

from __future__ import annotations

import math
import operator
from typing import Any

from pirx.tracing.core.registry import model
from pirx.tracing.values.prelude.sequences import product

_SCALE = 2.0**600


def bit_length(number: Any) -> int:
    number, bits = abs(number), 0
    while number:
        number, bits = number >> 1, bits + 1
    return bits


def bit_count(number: Any) -> int:
    number, bits = abs(number), 0
    while number:
        number, bits = number & (number - 1), bits + 1
    return bits


def _modular_product(a: Any, b: Any, modulus: Any) -> Any:
    """Of two remainders. By doubling where the product may not fit in 64 bits."""
    if modulus < 2**31:
        return a * b % modulus
    total = 0
    while b:
        total = (total - modulus + a) % modulus if b & 1 else total
        a, b = (a - modulus + a) % modulus, b >> 1
    return total


def _modular_inverse(number: Any, modulus: Any) -> Any:
    a, b, factor, following = number, modulus, 1, 0
    while b:
        a, b, factor, following = b, a % b, following, factor - a // b * following
    if a != 1:
        raise ValueError("base is not invertible for the given modulus")
    return factor % modulus


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    if modulus == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    size = abs(modulus)
    result, base = 1, base % size
    if exponent < 0:
        base, exponent = _modular_inverse(base, size), -exponent
    while exponent:
        result = _modular_product(result, base, size) if exponent & 1 else result
        base, exponent = _modular_product(base, base, size), exponent >> 1
    return result % modulus


def _natural(number: Any, name: str) -> Any:
    number = operator.index(number)
    if number < 0:
        raise ValueError(f"{name}() takes no negative values")
    return number


@model(math.comb, "f(n, k)", folds=True)
def binomial(n: Any, k: Any) -> Any:
    n, k = _natural(n, "comb"), _natural(k, "comb")
    result = int(k <= n)
    for taken in range(min(k, n - k)):
        shared = gcd(result, taken + 1)
        result = result // shared * ((n - taken) // ((taken + 1) // shared))
    return result


@model(math.perm, "f(n, k)", folds=True)
def falling_factorial(n: Any, k: Any = None) -> Any:
    n, k = _natural(n, "perm"), _natural(n if k is None else k, "perm")
    return product(range(n - k + 1, n + 1)) if k <= n else 0


@model(math.dist, "f(x, x * 2)", folds=True)
def distance(p: Any, q: Any) -> Any:
    """The squares are summed at three scales, since at the plain one they may overflow or vanish."""
    plain = shrunk = grown = 0.0
    is_infinite = False
    for a, b in zip(p, q, strict=True):
        gap = float(a) - float(b)
        small, large = gap / _SCALE, gap * _SCALE
        plain, shrunk, grown = plain + gap * gap, shrunk + small * small, grown + large * large
        is_infinite |= math.isinf(gap)
    if math.isinf(plain) or is_infinite:
        return math.inf if is_infinite else math.sqrt(shrunk) * _SCALE
    return math.sqrt(grown) / _SCALE if plain < 1 / _SCALE else math.sqrt(plain)


@model(math.gcd, "f(n * 4, 6)", folds=True)
def gcd(*numbers: Any) -> int:
    a = 0
    for number in numbers:
        b = abs(operator.index(number))
        while b:
            a, b = b, a % b
    return a


@model(math.lcm, "f(n, k, 4)", folds=True)
def lcm(*numbers: Any) -> int:
    a = 1
    for b in numbers:
        a = abs(a // max(gcd(a, b), 1) * operator.index(b))
    return a


@model(math.factorial, "f(n)", folds=True)
def factorial(n: Any) -> Any:
    return product(range(2, _natural(n, "factorial") + 1))


@model(math.isqrt, "f(n * 9)", folds=True)
def isqrt(n: Any) -> Any:
    n = _natural(n, "isqrt")
    root = int(n**0.5)
    return root - (root > n // max(root, 1))


@model(math.isclose, "f(a, b, rel_tol=0.9)", folds=True)
def isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    gap = abs(a - b)
    return bool(a == b or (gap < float("inf") and gap <= max(rel_tol * max(abs(a), abs(b)), abs_tol)))


def exact_sum(items: Any) -> float:
    """`math.fsum`. The total is kept as floats that do not overlap, from the smallest up."""
    parts: list[float] = []
    special = 0.0
    for item in items:
        carry, kept = float(item), []
        if not math.isfinite(carry):
            if math.isinf(carry) and special == -carry:
                raise ValueError("-inf + inf in fsum")
            special += carry
            continue
        for part in parts:
            total = carry + part
            lost = part - (total - carry) if abs(carry) >= abs(part) else carry - (total - part)
            if lost:
                kept.append(lost)
            carry = total
        if math.isinf(carry):
            raise OverflowError("intermediate overflow in fsum")
        kept.append(carry)
        parts = kept
    return special or _rounded_once(parts)


def _rounded_once(parts: Any) -> float:
    total, lost, left = 0.0, 0.0, len(parts)
    while left and not lost:
        left -= 1
        before, total = total, total + parts[left]
        lost = parts[left] - (total - before)
    if left and (lost < 0) == (parts[left - 1] < 0) and (total + 2 * lost) - total == 2 * lost:
        total += 2 * lost  # it looked like a tie, which the smaller parts break
    return total
