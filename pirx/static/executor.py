"""Runs the part of a program that some values need."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from pirx import flags, ir
from pirx.errors import ArgumentError, ArgumentTypeError
from pirx.ir.version import Version
from pirx.legacy import LegacyProgram, to_pir
from pirx.legacy.executor import run_legacy
from pirx.legacy.from_ssa import variable_names
from pirx.legacy.program import name_of, version_of
from pirx.runtime.binding import Binder
from pirx.runtime.following import FollowingSession
from pirx.runtime.session import Backend
from pirx.static.building import AnyProgram, catch_up, require_program, ssa_of
from pirx.tracing.capture import open_trace
from pirx.tracing.core.trace import active_trace
from pirx.tracing.values.traced import Traced

_MAX_SESSIONS = 16  # for one program


class Executor:
    """Runs programs of either type. It compiles once for each version of a program and each `fetch_list`."""

    def __init__(self, backend: Backend = "auto") -> None:
        self._backend: Backend = backend
        self._prepared: weakref.WeakKeyDictionary[AnyProgram, dict[Hashable, FollowingSession]] = (
            weakref.WeakKeyDictionary()
        )

    def run(self, program: AnyProgram, feed: Mapping[str, Any] | None = None, fetch_list: Any = None) -> list[Any]:
        """The values in `fetch_list`: top-level values, or their names. The default is the program's outputs."""
        require_program(program, "Executor.run")
        if program.signature.state:
            raise ArgumentError("the program has state, which an Executor does not carry: use a pirx.Session")
        feed = {} if feed is None else feed
        if not isinstance(feed, Mapping):
            raise ArgumentTypeError(f"`feed` should be a dict from input name to array, not a {type(feed).__name__}")
        is_single = fetch_list is not None and not isinstance(fetch_list, list | tuple)
        fetches = None if fetch_list is None else _names(program, [fetch_list] if is_single else fetch_list)
        if isinstance(program, LegacyProgram) and not any(map(_is_on, ("enable_pir_api", "enable_pir_in_executor"))):
            results = run_legacy(program, _checked(program, feed), fetches)
        else:
            results = self._prepare(program, fetches).holding(program.parameters).run(**feed)
        return [result if isinstance(result, list) else np.asarray(result) for result in results]

    def _prepare(self, program: AnyProgram, fetches: list[str] | None) -> FollowingSession:
        known = self._prepared.setdefault(program, {})
        key = _version(program), None if fetches is None else tuple(fetches)
        if key not in known:
            if len(known) >= _MAX_SESSIONS:
                known.clear()
            runnable = to_pir(program, fetches) if isinstance(program, LegacyProgram) else _fetching(program, fetches)
            count = len(runnable.outputs) - len(runnable.signature.updates)
            runnable.outputs = runnable.outputs[:count]
            runnable.signature = ir.Signature(result=ir.Structure("list", (ir.Structure(),) * count))
            known[key] = FollowingSession(runnable, program.parameters, self._backend)
        return known[key]


def _checked(program: LegacyProgram, feed: Mapping[str, Any]) -> dict[str, Any]:
    """By a Session's rules, so that the flags do not change what may be fed."""
    declared = ir.Program()
    for name in program.inputs:
        declared.global_block().add_arg(program.global_block().var(name).type, name)
    binder = Binder(declared)
    inputs = binder.convert(binder.flatten((), feed))
    binder.check_sizes(inputs)
    return dict(zip(program.inputs, inputs, strict=True))


def _is_on(flag: str) -> bool:
    return bool(flags.setting(flag).value)


def _version(program: AnyProgram) -> Hashable:
    return version_of(program) if isinstance(program, LegacyProgram) else Version(program)


def _top_level(program: ir.Program) -> list[ir.Value]:
    return [*program.inputs, *(result for op in program.global_block().ops for result in op.results)]


def _fetching(program: ir.Program, fetches: Sequence[str] | None) -> ir.Program:
    copy = program.clone()
    if fetches is not None:
        names = ir.unique_names(copy)
        by_name = {names[value]: value for value in _top_level(copy)}
        if missing := [name for name in fetches if name not in by_name]:
            raise ArgumentError(f"cannot fetch {missing}: the program has no such value at its top level")
        copy.outputs, copy.signature = [by_name[name] for name in fetches], ir.Signature()
    return copy


def _names(program: AnyProgram, fetch_list: Sequence[Any]) -> list[str]:
    """A value of another program, such as the one that this was saved from, is found by its name."""
    ssa, trace = ssa_of(program), active_trace()
    is_being_built = trace is not None and trace.builder.program is ssa
    size = len(ssa.global_block().ops)
    with (trace if trace and is_being_built else open_trace(ssa)).active():
        fetched = [item.value if isinstance(item, Traced) else item for item in fetch_list]
    if is_being_built or size != len(ssa.global_block().ops):
        catch_up(program)
    names = variable_names(ssa) if isinstance(program, LegacyProgram) else ir.unique_names(ssa)
    by_name = {names[value]: value for value in _top_level(ssa)}
    result = []
    for item in fetched:
        if isinstance(item, ir.Value):
            twin = item if item in names else by_name.get(item.name) or by_name.get(f"tmp_{item.name}")
            if twin is None or twin.type != item.type or names[twin] not in by_name:
                raise ArgumentError(f"cannot fetch {item!r}: it is not a value at the top level of this program")
            result.append(names[twin])
        else:
            result.append(item.removeprefix("%") if isinstance(item, str) else name_of(item))
    return result
