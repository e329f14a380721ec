"""Traces a whole function: its inputs, the call, and its outputs."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import itertools
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import numpy as np

from pirx.errors import ArgumentError, ArgumentTypeError, LimitError, PirxError
from pirx.ir import Location, Program, Signature, Structure, TensorType, Value, assign_names, dims
from pirx.ir.limits import MAX_NESTING
from pirx.ir.location import source_location
from pirx.ir.structure import LEAF, flatten, split
from pirx.ir.types import type_of
from pirx.process_wide import gc_paused
from pirx.progress import showing
from pirx.tracing.carrying import carry_state, trace_runs
from pirx.tracing.cleanup import drop_bookkeeping
from pirx.tracing.core.containers import contents_of, reachable
from pirx.tracing.core.locations import here, raised_at
from pirx.tracing.core.refusals import AlwaysRaises, Restart, placed, refusal
from pirx.tracing.core.trace import CARRYING, Plan, Trace, current
from pirx.tracing.environment.reads import Environment, environment
from pirx.tracing.environment.sources import Script, Source
from pirx.tracing.flow import runtime
from pirx.tracing.flow.control import TooLongError
from pirx.tracing.flow.iteration import close_generators
from pirx.tracing.results import Results
from pirx.tracing.spec import Spec
from pirx.tracing.values.lifting import ARRAYS, NUMBERS, require_untouched_originals
from pirx.tracing.values.traced import Traced

_EXTRA_FRAMES = 60 * MAX_NESTING
_MANY_REFUSALS, _LONG_SECONDS = 8, 5.0
_limits_before: list[int] = []
Take = Callable[[int, str, Any], tuple[Structure | None, Any]]
"""From an argument's position, name and value to its structure, if the program takes it, and what the function gets."""


@dataclasses.dataclass(frozen=True)
class Fixed:
    """An argument that the function gets as it is, and that the program does not take."""

    value: Any


@dataclasses.dataclass
class Capture:
    """A function to trace on some arguments, and what the attempts at that have found."""

    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    positional: int
    take: Take
    varying: set[Source] | None = None
    """Under `jit`, as `Environment` takes it."""
    may_give_up: bool = False
    """Whether Python can run the function instead, so that a long search for a plan is not worth the wait."""
    outer: Environment = dataclasses.field(init=False)
    results: Results = dataclasses.field(init=False)
    result_code: str = ""
    result_count: int = 0
    script: Script = dataclasses.field(default_factory=Script)
    refused: Environment | None = None
    """What had been read when an attempt was first refused."""
    filling: Environment | None = None
    """What had been read by an attempt that filled a cache."""

    _ending: tuple[Structure, dict[int, Value]] = dataclasses.field(init=False)
    """The structure of the result, and by position the new value of each input that is written to."""

    def run(self) -> Program:
        """Trace until an attempt succeeds. Each restart or refusal changes the plan, until no change is left to try."""
        plan, failure, undo = Plan(), None, list[Callable[[], Any]]()
        refusals, start = 0, time.thread_time()
        with showing("tracing"), _deep_recursion(), gc_paused(), ExitStack() as unless_kept:
            unless_kept.callback(lambda: [step() for step in reversed(undo)])
            while True:
                trace = open_trace(Program(), plan, self.varying)
                self.outer = outer = cast(Environment, trace.outer)
                outer.undo = undo
                try:
                    program = self._attempt(trace)
                except TooLongError:
                    if plan.apply_remedies():
                        continue
                    raise failure or placed(refusal("a loop is too long to unroll"), here()) from None
                except Restart:
                    continue
                except PirxError as error:
                    self.refused, refusals = self.refused or outer, refusals + 1
                    if self.may_give_up and refusals >= _MANY_REFUSALS and time.thread_time() - start > _LONG_SECONDS:
                        raise
                    if not outer.is_guarded and CARRYING in plan.remedies - plan.applied:
                        while undo:  # what looked like a cache is state too
                            undo.pop()()
                        plan, failure = Plan(remedies={CARRYING}, applied={CARRYING}), None
                    elif trace.rolled:
                        plan.rolled[trace.rolled[-1]], plan.dynamic, failure = False, set(plan.applied), error
                    elif not plan.apply_remedies():
                        if (narrower := _narrower(plan, outer)) is None:
                            raise
                        plan = narrower
                    continue
                finally:
                    self.filling = self.filling or (outer if outer.before_filling is not None else None)
                if outer.before_filling is None or not plan.may_fill_caches:
                    if not outer.is_guarded:  # under `jit`, this call runs as Python, and fills them then
                        unless_kept.pop_all()
                    return program
                plan.may_fill_caches = False

    def _attempt(self, trace: Trace) -> Program:
        program = trace.builder.program
        with trace.active():
            self.outer.pin(self.function)
            try:
                if self.outer.is_guarded:
                    self.outer.require_no_traps()
                taken = {name: self.take(at, name, item) for at, (name, item) in enumerate(self.arguments.items())}
                inputs, run = program.inputs, functools.partial(self._run, trace, taken)
                carried = trace_runs(run) if self.outer.is_carrying else run()
                if self.outer.is_guarded:
                    self.outer.finish()
            except AlwaysRaises as error:
                raise placed(refusal("the function raises on every path"), raised_at(error)) from None
            except (LimitError, RecursionError) as error:
                problem = str(error) if isinstance(error, LimitError) else "the function calls itself without end"
                way_out = (
                    "A function that calls itself under a traced condition never stops being traced: write a loop."
                )
                raise placed(LimitError(f"{problem}\n{way_out}"), raised_at(error)) from None
            except Exception as error:
                if any(error is raised for raised in trace.raised) and not trace.rolled:
                    raise
                raise placed(error, _definition(self.function)) from error.__cause__
            finally:
                close_generators()  # the garbage collector would run their code outside the trace
        result_structure, updates = self._ending
        program.outputs = [*self.results.outputs, *updates.values(), *self.results.extras]
        kept = {self._name(name): structure for name, (structure, _) in taken.items() if structure}
        is_plain = set(kept.values()) <= {LEAF} and list(kept) == [value.name for value in inputs]
        count = self.result_count = result_structure.leaf_count
        is_flat = result_structure == LEAF or (count > 1 and result_structure == Structure("tuple", (LEAF,) * count))
        arguments = None if is_plain else Structure("dict", tuple(kept.values()), tuple(kept))
        program.signature = Signature(arguments, None if is_flat else result_structure, (), tuple(updates))
        if carried:
            carry_state(program, carried, trace.bookkeeping)
        else:
            drop_bookkeeping(program, trace.bookkeeping)
        assign_names(program)
        return program

    def _run(self, trace: Trace, taken: Mapping[str, tuple[Structure | None, Any]]) -> None:
        """Call the function, and note what it gives. For a program with state, this is one turn of a loop."""
        outer, inputs = self.outer, trace.builder.program.inputs
        passed = [(name, item) for name, (_, item) in taken.items()]
        for value in inputs if outer.is_carrying else ():  # each run has arguments of its own
            outer.inputs.renew(value)
        result = runtime.call(
            self.function, *(item for _, item in passed[: self.positional]), **dict(passed[self.positional :])
        )
        refills = [made.change() for made in outer.copies.values() if made.is_changed()]
        require_untouched_originals()
        outer.state.require_unredirected_output()
        if not close_generators():
            raise refusal(
                "a generator with a `try` or a `with` is left unfinished, and Python runs its end when it drops it",
                "Call its `.close()`, or read it to its end.",
            )
        every = trace.builder.program.inputs
        held = [outer.inputs.traced[value].held() for value in every]
        updates = {at: now.value for at, now in enumerate(held) if now.content is not every[at]}
        changes = [*outer.state.changes.values(), *refills] if outer.is_guarded else []
        generators = [drawn for drawn in outer.state.generators.values() if drawn.source]
        self.results = Results(self.script, bool(changes or generators) or max(updates, default=-1) >= len(inputs))
        locate, trace.builder.locate, trace.builder.location = trace.builder.locate, None, _definition(self.function)
        structure, self.result_code = self.results.add(result)
        for change in filter(None, [*changes, outer.state.output]):
            self.results.store(change)
        if generators:
            self.results.store_draws(generators)
        trace.builder.locate, self._ending = locate, (structure, updates)

    def _name(self, parameter: str) -> str:
        argument = self.arguments[parameter]
        return (argument.name if isinstance(argument, Spec) else None) or parameter


def _narrower(plan: Plan, outer: Environment) -> Plan | None:
    """After a refusal under `jit`: a plan that knows more, and serves fewer calls. What seldom varies goes first."""
    inputs, kept = outer.inputs, ("may_fill_caches", "may_catch", "may_leave_raises", "has_fixed_sizes")
    fresh = Plan(constants=set(plan.constants), **{name: getattr(plan, name) for name in kept})
    if plan.has_caught and outer.is_guarded:
        fresh.may_catch = False
    elif not inputs.optional <= plan.constants:
        fresh.constants |= inputs.optional
    elif not plan.has_fixed_sizes and any(entry.value.tensor_type.rank for entry in inputs.listed if outer.is_guarded):
        fresh.has_fixed_sizes = True
    elif not inputs.counts <= plan.constants:
        fresh.constants |= inputs.counts
    elif plan.has_refused_a_try:  # knowing more was no help, so start wide again
        return Plan(may_fill_caches=plan.may_fill_caches, may_leave_raises=True)
    else:
        return None
    return fresh


def open_trace(program: Program, plan: Plan | None = None, varying: set[Source] | None = None) -> Trace:
    return Trace(program, runtime, Environment(program.parameters, varying), plan)


def capture(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Program:
    """Each argument is a Spec, an example, a container of those, a string, None, or `Fixed`."""
    if not callable(function):
        raise ArgumentTypeError(f"expected a function to trace, not a {type(function).__name__}")
    arguments = dict(zip(argument_names(function, args, kwargs), [*args, *kwargs.values()], strict=True))
    for name, argument in arguments.items():
        _require_specs(argument, name)
    return Capture(function, arguments, len(args), _take_spec).run()


@contextmanager
def _deep_recursion() -> Iterator[None]:
    """The limit is the whole process's, so only the last trace to end puts it back."""
    _limits_before.append(limit := (_limits_before[:1] or [sys.getrecursionlimit()])[0])
    sys.setrecursionlimit(max(limit, 1000 + _EXTRA_FRAMES))
    try:
        yield
    finally:
        _limits_before.pop()
        if not _limits_before:
            sys.setrecursionlimit(limit)


def argument_names(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[str]:
    """A name of its own for each of `args`, and then those of `kwargs`."""
    try:
        signature = inspect.signature(getattr(function, "forward", function))
    except ValueError:  # a built-in that declares none
        signature = inspect.signature(lambda *x, **options: None)
    try:
        signature.bind(*args, **kwargs)
    except TypeError as error:
        raise ArgumentTypeError(f"the specs do not fit the function's parameters {signature}: {error}") from None
    names: list[str] = []
    for parameter in signature.parameters.values():
        is_variadic = parameter.kind is parameter.VAR_POSITIONAL
        for name in [f"{parameter.name}{number}" for number in range(len(args))] if is_variadic else [parameter.name]:
            while name in kwargs or (name in signature.parameters and name != parameter.name) or name in names:
                name += "_"
            names.append(name)
    return [*names[: len(args)], *kwargs]


def _definition(function: Any) -> Location:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return source_location(code.co_filename, code.co_firstlineno) if code else here()


def add_input(trace: Trace, spec: Spec, name: str) -> Value:
    if name in [value.name for value in trace.builder.program.inputs]:
        raise ArgumentError(f"two inputs are named {name!r}")
    shape = [
        dims.symbol(f"{name}_{axis}" if size is None else size) if not isinstance(size, int) else size
        for axis, size in enumerate(spec.shape)
    ]
    environment().inputs.reserve(name)
    return trace.builder.add_input(TensorType(spec.dtype, tuple(shape)), name)


def _require_specs(argument: Any, path: str) -> None:
    if isinstance(argument, (Fixed, Spec, str, *ARRAYS, *NUMBERS)) or argument is None:
        return
    level = split(argument)
    if level is None:
        raise ArgumentTypeError(
            f"`{path}` should be a pirx.Spec, an array or a number, not a {type(argument).__name__}"
        )
    if level[0].kind == "dataclass" and (others := set((contents_of(argument) or [()])[0]) - set(level[0].keys)):
        raise ArgumentTypeError(
            f"`{path}` has attributes that are no fields, and a program takes only those: {sorted(others)}"
        )
    for key, item in zip(level[0].keys or itertools.count(), level[1], strict=False):
        _require_specs(item, f"{path}.{key}")


def _take_spec(position: int, name: str, argument: Any) -> tuple[Structure | None, Any]:
    outer = environment()
    if isinstance(argument, Fixed):
        return None, outer.read(Source.argument(position), argument.value, name)
    structure, leaves = flatten(argument, lambda item: isinstance(item, Spec))
    inputs = []
    for example, path in zip(leaves, structure.paths(name), strict=True):
        spec = example if isinstance(example, Spec) else Spec(np.shape(example), type_of(np.asarray(example)).dtype)
        value = add_input(current(), spec, spec.name or path)
        value.needs_gradient = spec.dtype.kind == "f"
        inputs.append(outer.inputs.traced_for(value, example))
    passed = structure.build(iter(inputs))
    for part in reachable(passed):  # the caller's lists and dicts cannot be changed: only arrays are copied back
        if not isinstance(part, Traced | tuple):
            outer.protect(part, name)
    return structure, passed
