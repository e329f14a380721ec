"""Runs a function and its program side by side."""

from __future__ import annotations

import copy
import inspect
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pirx.errors import ArgumentError, CheckError, PirxWarning, RunError
from pirx.inspector.departure import first_departure
from pirx.inspector.record import RunRecord, Unentered
from pirx.inspector.recorder import flat_inputs, record_run
from pirx.inspector.sources import Sources
from pirx.ir import Program, TensorType, dims
from pirx.ir.location import UNKNOWN, Location, source_location
from pirx.ir.program import argument_inputs
from pirx.ir.structure import arguments_of, split
from pirx.ir.types import DType
from pirx.runtime import Session, as_primitives
from pirx.runtime.binding import Binder
from pirx.runtime.session import Backend

_SIZES = (0, 1, 2, 3, 5, 8, 13)
_SCALES = (1.0, 10.0, 0.1)
_MADE_SAMPLES = 24
_MAX_STEPS = 100_000  # of loops, on a made-up sample: it may well be one that the function never ends on


@dataclass(frozen=True)
class CheckReport:
    compared: int
    """The samples on which both gave the same result."""
    rejected: int
    """The samples on which the function raised, or that were made up and ran too long."""
    unreached: list[Unentered]
    """The branches and loop bodies that no sample entered, so that nothing was checked of them."""

    def __str__(self) -> str:
        lines = [f"{self.compared} samples agree" + f"; {self.rejected} were left out" * bool(self.rejected)]
        for region in self.unreached:
            site = region.first if region.region == "code" else region.site
            lines.append(f"no sample reached the {region.region} at {site.location}   {site.source}")
        return "\n".join(lines)


def check(
    fn: Callable[..., Any],
    program: Program,
    samples: Iterable[Any] | None = None,
    rtol: float = 1e-4,
    atol: float = 1e-5,
    backend: Backend = "auto",
) -> CheckReport:
    """Raise `CheckError` at the first value, shape or dtype in which `program` differs from `fn`.

    Each sample is a tuple of arguments, a dict of them by name, or the only one. With none, they are made from the
    program's inputs, with sizes 0, 1 and larger. A branch that no sample reaches is a warning, and is in the report.
    The error also names the first source line and iteration whose value differs, for which `fn` is called again.
    """
    program = as_primitives(program)
    session, compared, rejected = Session(program, backend), 0, 0
    home = _body_of(fn)
    sources = Sources(program, [Path(home.path).parent] if home else [])
    missed: dict[int | None, list[Unentered]] = {}  # for each op that has run, its regions that never have
    for number, sample in enumerate(_made_up(program) if samples is None else samples):
        args, kwargs = arguments_of(sample)
        inputs = flat_inputs(program, Binder(program).flatten(args, kwargs))
        record = record_run(program, inputs, (), _MAX_STEPS if samples is None else None, sources)
        for index in record.decided:
            now = [region for region in record.never_entered if region.site.index == index]
            missed[index] = [region for region in missed.get(index, now) if region in now]
        want = None if record.stopped else _outcome(fn, args, kwargs, Exception)
        if want is None or (isinstance(want, Exception) and (samples is None or record.error)):
            rejected += 1
            continue
        got = _outcome(session.run, args, kwargs, RunError)
        if difference := _compare_outcomes(got, want, rtol, atol):
            origin = _origin(fn, (args, kwargs), record, want, (rtol, atol))
            with np.printoptions(threshold=40):
                given = f"The arguments were {args or kwargs!r:.2000}"
            raise CheckError("\n".join([f"sample {number}: {difference}", *origin, given]))
        compared += 1
    if not compared:
        raise ArgumentError(f"nothing was compared, as the function took none of {rejected} samples; pass `samples=`")
    report = CheckReport(compared, rejected, [region for regions in missed.values() for region in regions])
    if report.unreached:
        warnings.warn(str(report), PirxWarning, stacklevel=2)
    return report


def _body_of(fn: Callable[..., Any]) -> Location:
    """A line in the body of `fn`, if it is written in Python."""
    code = getattr(inspect.unwrap(getattr(fn, "forward", fn)), "__code__", None)
    lines = [line for _, _, line in code.co_lines() if line] if code else []
    return source_location(code.co_filename, max(lines)) if code and lines else UNKNOWN


def _origin(
    fn: Callable[..., Any], sample: tuple[Any, Any], record: RunRecord, want: Any, tolerances: tuple[float, float]
) -> list[str]:
    """Lines that say where in the source a difference begins."""
    interpreted = _outcome(Session(record.program, "numpy").run, *sample, RunError)
    is_native = _compare_outcomes(interpreted, want, *tolerances) is None

    def contrast(ours: Any, theirs: Any, name: str) -> str | None:
        return next(_differences(ours, theirs.item() if not theirs.shape else theirs, name, *tolerances), None)

    lines = first_departure(record, _body_of(fn), lambda: _outcome(fn, *sample, Exception), contrast, is_native)
    return ["Only native code differs: on the NumPy back end the program agrees"] * is_native + lines


def _outcome(run: Callable[..., Any], args: Any, kwargs: Any, faults: type[Exception]) -> Any:
    """The result and the arguments as the call left them, or the error."""
    args, kwargs = copy.deepcopy((args, kwargs))
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # such as for the mean of an empty array
            return {"the result": run(*args, **kwargs), "the arguments afterwards": [*args, *kwargs.values()]}
    except faults as error:
        return error


def _compare_outcomes(got: Any, want: Any, rtol: float, atol: float) -> str | None:
    if isinstance(want, Exception):
        return f"the function raises {want!r}, but the program does not"
    if isinstance(got, Exception):
        return f"the program faults, but the function does not: {got}"
    return next((found for key in want for found in _differences(got[key], want[key], key, rtol, atol)), None)


def _differences(got: Any, want: Any, path: str, rtol: float, atol: float) -> Iterator[str]:
    ours, theirs = split(got), split(want)
    if ours and theirs and (ours[0].keys, len(ours[1])) == (theirs[0].keys, len(theirs[1])):
        for key, a, b in zip(theirs[0].keys or itertools.count(), ours[1], theirs[1], strict=False):
            yield from _differences(a, b, f"{path}[{key!r}]", rtol, atol)
    elif ours or theirs or any(side is None or isinstance(side, str) for side in (got, want)):
        if type(got) is not type(want) or ours or theirs or got != want:
            yield f"{path} is {got!r:.200} from the program and {want!r:.200} from the function"
    else:
        a, b = np.asarray(got), np.asarray(want)
        has_dtype = isinstance(want, np.ndarray | np.generic)  # a Python number has only a value
        if a.shape != b.shape or (has_dtype and a.dtype != b.dtype.newbyteorder("=")):
            yield f"{path} is {a.dtype}{list(a.shape)} from the program and {b.dtype}{list(b.shape)} from the function"
            return
        same = np.isclose(a, b, rtol, atol, equal_nan=True) if b.dtype.kind in "fc" else a == b
        for index in np.argwhere(~same)[:1].tolist():
            at = tuple(index)
            yield f"{path}{index or ''} is {a[at]} from the program and {b[at]} from the function"


def _made_up(program: Program) -> Iterator[tuple[Any, ...]]:
    """First every size at 0 and at 1, then each alone at 0 and at 1, then a mix."""
    types = [value.type for value in argument_inputs(program)]
    tensors = [type_ for type_ in types if isinstance(type_, TensorType)]
    if len(tensors) != len(types):
        raise ArgumentError("samples cannot be made up for an input that is a list; pass `samples=`")
    names = dims.symbols(*(dim for type_ in tensors for dim in type_.shape))
    rng = np.random.default_rng(0)
    edges = [dict.fromkeys(chosen, size) for chosen in (names, *([name] for name in names)) for size in (0, 1)]
    for number in range(max(_MADE_SAMPLES, 2 * len(edges))):
        sizes = {name: int(rng.choice(_SIZES[2:])) for name in names} | (edges[number] if number < len(edges) else {})
        scale, shift = _SCALES[number % len(_SCALES)], (0.0, 0.0, 1.0, -1.0)[number % 4]
        arrays = (
            random_array(rng, t.dtype, [dims.substitute(d, sizes) for d in t.shape], scale, shift) for t in tensors
        )
        structure = program.signature.arguments
        yield tuple(structure.build(arrays).values() if structure else arrays)


def random_array(rng: np.random.Generator, dtype: DType, shape: Any, scale: float = 1.0, shift: float = 0.0) -> Any:
    """Uniform within `scale` of `shift * scale`."""
    numbers = (rng.uniform(-1, 1, shape) + shift) * scale
    if dtype.kind in "iu":  # mostly small and not negative, as counts and indices are
        numbers = np.round(numbers if dtype.kind == "i" and shift < 0 else abs(numbers))
    elif dtype.kind == "b":
        numbers = numbers > 0
    elif dtype.kind == "c":
        numbers = numbers + 1j * rng.uniform(-scale, scale, shape)
    return np.asarray(numbers).astype(dtype)[()]
