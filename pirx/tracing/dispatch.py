"""What `jit` calls: a chain of generated functions, each of which checks the guards of one trace and runs it.

The last falls through to `Dispatcher._miss`, which traces, or runs plain Python where that is refused.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import re
import textwrap
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from types import FunctionType, MethodType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from pirx.errors import PirxError, PirxWarning
from pirx.ir import Program, Signature, Structure
from pirx.ir.source_digests import record_sources
from pirx.locks import new_lock
from pirx.tracing.capture import Capture, argument_names
from pirx.tracing.core.containers import name_of
from pirx.tracing.core.locations import here
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.trace import active_trace, call
from pirx.tracing.environment.arguments import take_argument
from pirx.tracing.environment.inputs import Input
from pirx.tracing.environment.reads import Environment
from pirx.tracing.environment.sources import EQUALS, IS, LACKS, TYPE, Guard, Script, Source, Watcher
from pirx.tracing.updates import require_apart, store_lines, window
from pirx.tracing.values.lifting import ARRAYS

MAX_TRACES = 64
_MANY_TRACES = 8
_ENTRY = """\
def entry(*args, **kwargs):
    while True:
        try:
{guards}
        except Exception:
            break
{action}
    return miss(*args, **kwargs)
"""
_RUN = """\
try:
    outputs = run({inputs})
    if outputs is NotImplemented:
        outputs = run_converted({inputs})
        if outputs is NotImplemented:
            break
    {check}
except PirxError as error:
    failure = error
else:
{finish}
return recover(failure, args, kwargs)"""


class Runners(NamedTuple):
    """Each takes a program's inputs, and gives its one output or the tuple of all."""

    exact: Callable[..., Any]
    """It gives NotImplemented, unless the inputs have the given classes and need no conversion."""
    general: Callable[..., Any]
    watcher: Watcher
    overwrite: Callable[..., None] | None
    """It runs the second program, if there is one, in place."""


Compile = Callable[[Program, Sequence[type], Program | None], Runners]


class _Call(NamedTuple):
    """The arguments of one call, by name."""

    arguments: dict[str, Any]
    positional: int
    shape: tuple[int, tuple[str, ...]]
    """How they were passed."""
    sources: list[Source]
    """Where each is among `args`, `kwargs` and the defaults."""


def _bind(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> _Call:
    """Only a plain function is passed its defaults: a wrapper might tell them from what it is given."""
    names = argument_names(function, args, kwargs)
    given = [Source(f"args[{at}]") for at in range(len(args))] + [Source("kwargs[{1}]", None, key) for key in kwargs]
    found = dict(zip(names, zip([*args, *kwargs.values()], given, strict=True), strict=True))
    plain, positional = function.__func__ if isinstance(function, MethodType) else function, len(args)
    is_plain = isinstance(plain, FunctionType) and not hasattr(plain, "__wrapped__")
    if is_plain and kwargs.keys().isdisjoint(plain.__code__.co_varnames[: plain.__code__.co_posonlyargcount]):
        code, pinned, ordered = plain.__code__, Source.pinned(plain), {}
        first = plain is not function
        for at, name in enumerate(code.co_varnames[first : code.co_argcount], first - code.co_argcount):
            default = pinned.attribute("__defaults__").item(at)
            ordered[name] = found.pop(name) if name in found else (default.value(()), default)
        positional = max(positional, len(ordered))
        ordered |= {name: found.pop(name) for name in names[: len(args)] if name in found}
        for name in code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]:
            default = pinned.attribute("__kwdefaults__").item(name)
            ordered[name] = found.pop(name) if name in found else (default.value(()), default)
        found = ordered | found
    arguments = {name: item for name, (item, _) in found.items()}
    return _Call(arguments, positional, (len(args), tuple(kwargs)), [source for _, source in found.values()])


@dataclasses.dataclass(eq=False)
class _Trace:
    """With no `program`, the calls that pass its guards run as plain Python."""

    names: tuple[str, ...]
    guards: list[Guard]
    inputs: list[Input]
    script: Script
    action: str = "return function(*args, **kwargs)"
    program: Program | None = None
    is_stateful: bool = False
    shown: Sequence[int] = ()
    """The outputs that the program has when it runs alone: the result and the updates."""
    cause: Sequence[str] = ()
    """What differed from the nearest earlier trace."""
    fallback: str | None = None
    """Why there is no program."""
    entries: dict[Hashable, Any] = dataclasses.field(default_factory=dict)

    def differences(self, call: _Call) -> list[tuple[Source, str]]:
        """What keeps this trace from serving `call`. Nothing is read from a value that has failed its guard."""
        if tuple(call.arguments) != self.names:
            return [(Source.argument(0), "the number of arguments")]
        values, failed = list(call.arguments.values()), dict[Source, str]()
        for guard in (*self.guards, *map(_guard_of, self.inputs)):
            if failed.keys().isdisjoint(guard.source.chain()) and not guard.holds(values):
                failed[guard.source] = guard.name
        return list(failed.items())


def _is_compiled(trace: _Trace) -> bool:
    """A compiled trace is tried before one that runs as Python, whose guards are loose."""
    return trace.program is not None


def _guard_of(entry: Input) -> Guard:
    return Guard(entry.source, "not {1}({0})", entry.takes, f"the type of {entry.value.name}")


def _in_python(names: tuple[str, ...], guards: Iterable[Guard], outer: Environment, why: str) -> _Trace:
    """Python is right whatever the guards say, so these leave out what often changes: numbers, lengths and contents."""

    def is_kept(guard: Guard) -> bool:
        is_number = (
            guard.fails == EQUALS and isinstance(guard.expected, int | float | tuple) and guard.source.base is not None
        )
        return guard.fails in (IS, TYPE, LACKS, EQUALS) and not is_number

    inputs = [_guard_of(entry) for entry in outer.inputs.listed if not entry.is_hidden]
    trace = _Trace(names, [*filter(is_kept, guards), *inputs], [], Script(), fallback=why)
    for guard in trace.guards:
        trace.script.check(guard)
    return trace


def _aliasing_check(outer: Environment, script: Script, updates: Sequence[int]) -> str:
    """The line that checks that the inputs at `updates` share memory with no other array that the trace has read."""
    inputs = outer.inputs.listed
    names = {inputs[at].source: inputs[at].value.name for at in updates}
    names |= {entry.source: entry.value.name for entry in inputs if entry.cls in ARRAYS}
    names |= {source: str(outer.path(array)) for source, array in outer.arrays.by_source.items() if source not in names}
    arrays = ", ".join(map(script.variable, names))
    return f"require_apart({script.constant(list(names.values()))}, {len(updates)}, {arrays})"


def _give_up(failure: PirxError, args: Sequence[Any], kwargs: Mapping[str, Any]) -> NoReturn:
    """A callback may have run before the fault, and Python would run it a second time."""
    raise failure


class Dispatcher:
    __slots__ = ("__call__", "__dict__", "__weakref__")  # so a call goes straight to the head of the chain

    def __init__(
        self, function: Any, static: Collection[str], compile: Compile, falls_back: bool, is_method: bool
    ) -> None:
        self.function, self._static, self._compile = function, static, compile
        self._falls_back, self._is_method = falls_back, is_method
        self._traces: list[_Trace] = []
        self._varying: set[Source] = set()
        self._misses, self._said, self._lock = 0, set[str](), new_lock()
        self._latest: dict[int, tuple[Any, ...]] = {}
        """The trace that the latest call used, with its hidden inputs. For a method, by the id of the object."""
        self.reruns: dict[str, str] = {}
        """By line, a fault after which a call was repeated in Python."""
        self._link()

    def _link(self) -> None:
        head = self._miss
        for trace in sorted(self._traces, key=_is_compiled):
            for entry in trace.entries.values():
                entry.__globals__["miss"], head = head, entry
        self.__call__ = head

    def _miss(self, /, *args: Any, **kwargs: Any) -> Any:
        if active_trace() is not None:
            return call(self.function, *args, **kwargs)
        bound = _bind(self.function, args, kwargs)
        with self._lock:
            entry = self._entry_for(bound)
        return entry(*args, **kwargs)

    def _entry_for(self, bound: _Call) -> Any:
        self._misses += len(self._traces) >= MAX_TRACES
        if self._falls_back and self._misses & (self._misses - 1):  # once full, trace only on misses 1, 2, 4, 8...
            return self.function
        differences = {trace: trace.differences(bound) for trace in sorted(self._traces, key=_is_compiled)[::-1]}
        trace = next((trace for trace, found in differences.items() if not found), None)
        if trace is None:
            self._learn(differences.values())
            *earlier, trace = self._specialize(bound)
            trace.cause = list(dict.fromkeys(name for _, name in min(differences.values(), key=len, default=[])))
            self._traces = [*self._traces, *earlier, trace][-MAX_TRACES:]
            if not _is_compiled(trace):
                return functools.partial(self._try_python, trace)
            if trace.differences(bound):  # what it reads has changed already
                return self.function
        if bound.shape not in trace.entries:
            trace.entries[bound.shape] = self._generate(trace, bound)
        self._link()
        return trace.entries[bound.shape]

    def _try_python(self, trace: _Trace, /, *args: Any, **kwargs: Any) -> Any:
        """If Python fails too, the fault was this call's, and the next one may well trace."""
        try:
            return self.function(*args, **kwargs)
        except Exception:
            with self._lock:
                self._traces = [other for other in self._traces if other is not trace]
                self._link()
            raise

    def _learn(self, differences: Collection[list[tuple[Source, str]]]) -> None:
        """What has changed once may change again, so it is an input from now on, if it can be."""
        self._varying.update(source for found in differences for source, _ in found)
        causes = Counter(name for found in differences for name in {name for _, name in found} if name)
        name, count = [*causes.most_common(1), ("something", 0)][0]
        if count >= _MANY_TRACES or len(differences) >= MAX_TRACES:
            way_out = "A trace depends on its value, its class or its length. Keep those the same, or pass an array."
            self._say("retracing", f"is traced again each time that `{name}` changes\n{way_out}")

    def _say(self, topic: str, message: str) -> None:
        if topic not in self._said:
            warnings.warn_explicit(f"`{name_of(self.function)}` {message}", PirxWarning, here().path, here().line)
            self._said.add(topic)

    def _specialize(self, bound: _Call) -> list[_Trace]:
        """The traces to add, with this call's last. A call that fills a cache gets a second one, in plain Python."""

        def take(position: int, name: str, item: Any) -> Any:
            is_receiver = self._is_method and not position
            return take_argument(position, "" if is_receiver else name, item, is_receiver or name in self._static)

        names = tuple(bound.arguments)
        captured = Capture(self.function, bound.arguments, bound.positional, take, self._varying, self._falls_back)
        try:
            trace = self._compiled(names, captured, captured.run())
        except Exception as error:
            if not self._falls_back:
                raise
            if isinstance(error, PirxError):  # else the function raises it, as it will again
                self._say(str(error), f"runs as plain Python, since {error}")
            outer = captured.refused or captured.outer
            return [_in_python(names, outer.guards.values(), outer, str(error))]
        if (filling := captured.filling) is None:
            return [trace]
        receiver = next(iter(bound.arguments.values())) if self._is_method else None
        if not trace.is_stateful:
            self._forget_with(receiver)
            self._latest[id(receiver) * self._is_method] = trace, *captured.outer.inputs.hidden
        return [
            *[trace] * (captured.outer.before_filling is None),
            _in_python(names, filling.before_filling or (), filling, "it fills an empty cache"),
        ]

    def _compiled(self, names: tuple[str, ...], captured: Capture, program: Program) -> _Trace:
        outer, script, results, updates = captured.outer, captured.script, captured.results, program.signature.updates
        guards, inputs, flat = list(outer.guards.values()), outer.inputs.listed, copy.copy(program)
        has_callback = any(op.name == "callback" for op in program.walk())
        if has_callback and (results.is_stateful or outer.state.output):
            raise refusal(
                "the function prints or changes outer objects after its run, too late for its `pirx.callback` to see",
                "Do that in the callback too, or outside the function.",
            )
        trace = _Trace(names, guards, inputs, script, program=record_sources(program), is_stateful=results.is_stateful)
        trace.shown = [*range(captured.result_count), *range(len(results.outputs), len(results.outputs) + len(updates))]
        watched = script.check_all(guards)
        passed = [script.variable(entry.source) for entry in inputs]
        returned = [f"s{at} = {script.variable(source)}" for at, source in enumerate(results.sources)]
        check = _aliasing_check(outer, script, updates) if updates else ""
        outputs = [
            *(f"o{at}" for at in range(len(results.outputs))),
            *(f"u{at}" for at in updates),
            *(f"e{at}" for at in range(len(results.extras))),
        ]
        arguments = list(captured.arguments.values())
        shapes = [np.shape(entry.source.value(arguments)) for entry in inputs] if updates else []
        stores, in_place = store_lines(flat, dict(enumerate(updates, len(results.outputs))), passed, shapes, outputs)
        building = [results.commit, *stores, *results.lines, *results.stores]
        read = set(re.findall(r"\w+", " ".join([*building, captured.result_code])))  # a view needs no copy
        flat.outputs = [value for name, value in zip(outputs, flat.outputs, strict=True) if name in read]
        outputs = [name for name in outputs if name in read]
        flat.signature = Signature(result=None if flat.outputs else Structure("tuple"))
        runners = self._compile(flat, [entry.cls for entry in inputs], in_place)
        script.watch(watched, runners.watcher)
        hidden = [name for name, entry in zip(passed, inputs, strict=True) if entry.is_hidden]
        finish = [
            f"[{', '.join(outputs)}] = outputs" if len(outputs) != 1 else f"{outputs[0]} = outputs",
            *returned,
            *building,
            *self._record_lines(trace, hidden),
            f"return {captured.result_code}",
        ]
        trace.action = _RUN.format(
            inputs=", ".join(passed), check=check, finish=textwrap.indent("\n".join(finish), "    ")
        )

        def run_converted(*given: Any) -> Any:
            return runners.general(*given) if all(map(Input.takes, inputs, given)) else NotImplemented

        script.namespace |= {"run": runners.exact, "run_converted": run_converted, "trace": trace, "window": window}
        script.namespace["overwrite"] = runners.overwrite
        script.namespace["recover"] = _give_up if has_callback else self._recover
        return trace

    def _record_lines(self, trace: _Trace, hidden: Sequence[str]) -> list[str]:
        """Keep `_latest` true. A trace with state has no program that runs alone, so it leaves no record."""
        key = "id(args[0])" if self._is_method else "0"
        if trace.is_stateful:
            return [f"if latest: latest.pop({key}, None)"]
        first = [f"key = {key}", *["if key not in latest: forget_with(args[0])"] * self._is_method]
        return [*first, f"latest[key] = {', '.join(['trace', *hidden])},"]

    def _generate(self, trace: _Trace, bound: _Call) -> Any:
        """The function that checks the guards of `trace` and runs it, for calls that pass arguments as `bound` does."""
        count, keys = bound.shape
        prologue = Script("p")
        prologue.lines.append(
            f"if len(args) != {count} or {f'tuple(kwargs) != {prologue.constant(keys)}' if keys else 'kwargs'}: break"
        )
        is_direct = len(bound.sources) == count
        prologue.lines.append(
            f"arguments = {'args' if is_direct else '[' + ', '.join(map(prologue.variable, bound.sources)) + ']'}"
        )
        guards = textwrap.indent("\n".join([*prologue.lines, *trace.script.lines]), " " * 12)
        namespace = trace.script.namespace | prologue.namespace
        namespace |= {"function": self.function, "latest": self._latest, "miss": self._miss}
        namespace |= {"forget_with": self._forget_with, "require_apart": require_apart, "PirxError": PirxError}
        text = _ENTRY.format(guards=guards, action=textwrap.indent(trace.action, " " * 8))
        exec(compile(text, f"{__file__}:entry", "exec"), namespace)
        return namespace["entry"]

    def _recover(self, failure: PirxError, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """A run that fails has had no effect, so Python can say what the call should give."""
        if not self._falls_back:
            raise failure
        try:
            result = self.function(*args, **kwargs)
        except Exception as error:
            if isinstance(failure, type(error)):  # so that it is still a `PirxError` too
                raise failure from error
            raise
        line = str(failure).partition(": ")[0]
        self.reruns.setdefault(line, str(failure))
        self._say(line, f"was run again as plain Python, since a program cannot give its result: {failure}")
        return result

    def _forget_with(self, receiver: Any) -> None:
        if hasattr(type(receiver), "__weakref__"):
            weakref.finalize(receiver, self._latest.pop, id(receiver), None).atexit = False

    def latest(self, key: int = 0) -> tuple[Any, ...]:
        """The trace that the latest call used, and then its hidden inputs. Empty if there is none."""
        return self._latest.get(key, ())
