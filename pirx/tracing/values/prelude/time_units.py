"""NumPy's conversions between the units of dates and durations, on their int64 ticks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

NAT = np.int64(-(2**63))
_SECONDS = {"Y": 31_556_952, "M": 2_629_746, "W": 604_800, "D": 86_400, "h": 3_600, "m": 60}
_ATTOSECONDS = {unit: seconds * 10**18 for unit, seconds in _SECONDS.items()} | {
    unit: 1000**power for power, unit in enumerate(("as", "fs", "ps", "ns", "us", "ms", "s"))
}
#: The calendar repeats in an era of 400 years. Its years are counted from March, so that a leap day comes last.
_ERA_DAYS, _EPOCH_DAY, _EPOCH_MONTH = 146_097, 719_468, 1970 * 12 - 2
_DAYS, _MONTHS = ("D", 1), ("M", 1)


def unless(is_missing: Any, missing: Any, result: Any) -> Any:
    """`np.where`, but it gives a scalar for scalars."""
    chosen = np.where(is_missing, missing, result)
    return chosen if chosen.ndim else chosen[()]


def require_room(estimate: Any, is_missing: Any) -> None:
    """Versions of NumPy differ on what follows an overflow."""
    if np.any((np.abs(estimate) >= 2.0**63) & ~is_missing):
        raise OverflowError("a date or a duration does not fit 64 bits")


def _scaled(ticks: Any, old: tuple[str, int], new: tuple[str, int]) -> Any:
    before, after = _ATTOSECONDS[old[0]] * old[1], _ATTOSECONDS[new[0]] * new[1]
    factor, divisor = before // math.gcd(before, after), after // math.gcd(before, after)
    if factor != 1:
        require_room(ticks * float(factor), ticks == NAT)
    return np.multiply(ticks, factor) // divisor


def _days_before(year: Any) -> Any:
    return year * 365 + year // 4 - year // 100 + year // 400


def _month_of(day: Any) -> Any:
    era, day = np.divmod(day + _EPOCH_DAY, _ERA_DAYS)
    year = (day - day // 1460 + day // 36_524 - day // (_ERA_DAYS - 1)) // 365
    return (era * 400 + year) * 12 + (5 * (day - _days_before(year)) + 2) // 153 - _EPOCH_MONTH


def _first_day_of(month: Any) -> Any:
    year, month = np.divmod(month + _EPOCH_MONTH, 12)
    return _days_before(year) + (153 * month + 2) // 5 - _EPOCH_DAY


def converted(ticks: Any, old: Any, new: Any) -> Any:
    """`ticks` of the dtype `old`, in those of `new`, rounded down."""
    before, after = np.datetime_data(old), np.datetime_data(new)
    if before == after or "generic" in (before[0], after[0]):
        return ticks
    known = unless(ticks == NAT, 0, ticks)
    if old.kind == "m" or (before[0] in "YM") == (after[0] in "YM"):
        result = _scaled(known, before, after)
    elif before[0] in "YM":
        result = _scaled(_first_day_of(_scaled(known, before, _MONTHS)), _DAYS, after)
    else:
        result = _scaled(_month_of(_scaled(known, before, _DAYS)), _MONTHS, after)
    return unless(ticks == NAT, NAT, result)
