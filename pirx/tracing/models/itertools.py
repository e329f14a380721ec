"""`itertools`, and the built-ins that make or advance an iterator."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from pirx.ops import basic
from pirx.ops.tensor import Size, as_tensor
from pirx.tracing.core.markers import Marker, StandIn
from pirx.tracing.core.refusals import refusal
from pirx.tracing.core.registry import model, pure
from pirx.tracing.core.trace import bind, call, current, new
from pirx.tracing.environment.reads import environment
from pirx.tracing.flow import control, snapshots
from pirx.tracing.flow.folding import are_plain, fold, is_inert, run_natively
from pirx.tracing.flow.indexing import get_item
from pirx.tracing.flow.iteration import is_pushed, iterate, iterate_started
from pirx.tracing.flow.loops import collect
from pirx.tracing.flow.methods import user_method
from pirx.tracing.flow.steps import steps_of
from pirx.tracing.models.prelude import iterators
from pirx.tracing.values import prelude, tables
from pirx.tracing.values.iterators import ENDLESS, Comprehension, StepIterator, Steps, TracedRange, plain, use_up
from pirx.tracing.values.lifting import load, present, python_types, to_tensors
from pirx.tracing.values.traced import Traced, number, python_bool

pure("itertools")


def _by_position(source: Any) -> Any:
    return snapshots.guard_for(source)(tables.listed(source)) if isinstance(source, StandIn) else source


_STEPPABLE = (StepIterator, range, TracedRange, itertools.count, Traced, np.ndarray)


def _stepped(native: Callable[..., Any], sources: Sequence[Any], make: Callable[[list[Steps]], Steps]) -> Any:
    """An iterator over `sources`. Python's own is used where one of them may also be advanced by someone else."""
    sources = list(map(_by_position, sources))
    stepping = [source for source in sources if isinstance(source, StepIterator)]
    is_shared = any(source.is_named for source in stepping) or len(set(map(id, stepping))) < len(stepping)
    can_step = all(isinstance(source, _STEPPABLE) or type(source) in (list, tuple) for source in map(present, sources))
    is_dynamic = any(not isinstance(source.steps.length(), int) for source in stepping)
    if not sources or not can_step or (is_shared and not is_dynamic):
        return new(native(*map(iterate, sources)))
    parts = []
    for source in sources:
        parts += [steps for steps in [steps_of(source)] if steps]
        if isinstance(source, StepIterator):
            use_up(source)
    return new(StepIterator(make(parts)))


def _readers(sources: Sequence[Any]) -> list[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    def reader(source: Any) -> tuple[Callable[[], Any], Callable[[Any], Any]]:
        steps = steps_of(_by_position(source)) or steps_of(snapshots.guard_for(source)(collect(source)))
        assert steps is not None
        if isinstance(source, StepIterator):
            use_up(source)
        at = snapshots.without_effects(steps).at
        return lambda: number(steps.length()), lambda index: at(basic.as_size(to_tensors(index)))

    return list(map(reader, sources))


def _side_by_side(parts: Sequence[Steps], combine: Callable[..., Any], runs_code: bool = False) -> Steps:
    parts = [*map(snapshots.without_effects, parts[:-1]), parts[-1]]

    def length() -> Size:
        shortest = parts[0].length()
        for part in parts[1:]:
            shortest = plain("minimum", shortest, part.length())
        return shortest

    return Steps(
        length,
        lambda index: combine(*(part.at(index) for part in parts)),
        all(part.can_roll for part in parts),
        runs_code or any(part.runs_code for part in parts),
    )


@model(zip, "f(x, ids)", "f(x, x, strict=True)", reads_contents=False)
def traced_zip(*sources: Any, strict: bool = False) -> Any:
    pushed = [at for at, source in enumerate(sources) if is_pushed(source)]
    if len(pushed) == 1:
        earlier, later = _readers(sources[: pushed[0]]), _readers(sources[pushed[0] + 1 :])
        return call(iterators.zipped, earlier, sources[pushed[0]], later, strict)

    def make(parts: list[Steps]) -> Steps:
        for part in parts[1:] if strict else ():
            basic.require(as_tensor(part.length()) == parts[0].length(), "zip() arguments differ in length")
        return _side_by_side(parts, lambda *items: items)

    return _stepped(lambda *given: zip(*given, strict=strict), sources, make)


@model(map, "f(max, x, x[1:])", reads_contents=False)
def traced_map(function: Any, /, *sources: Any, **options: Any) -> Any:
    if map(len, (), **options) and options.get("strict"):  # Python raises unless it knows the option
        return call(iterators.star_mapped, function, traced_zip(*sources, strict=True))
    if len(sources) == 1 and (isinstance(sources[0], Comprehension) or is_pushed(sources[0])):
        return call(iterators.mapped, function, *sources)
    bound = bind(function)
    return _stepped(
        lambda *given: map(bound, *given), sources, lambda parts: _side_by_side(parts, bound, runs_code=True)
    )


@model(enumerate, "f(x, start=k)", reads_contents=False)
def traced_enumerate(iterable: Any, start: Any = 0) -> Any:
    if is_pushed(iterable):
        return call(iterators.numbered, iterable, start)

    def make(parts: list[Steps]) -> Steps:
        first = basic.as_size(to_tensors(start))
        return parts[0]._replace(at=lambda index: (number(plain("add", index, first)), parts[0].at(index)))

    return _stepped(lambda iterator: enumerate(iterator, start), [iterable], make)


@model(reversed, "f(x)", "f(range(k))", reads_contents=False)
def traced_reversed(sequence: Any) -> Any:
    steps = steps_of(_by_position(sequence))
    if steps is None:
        if method := user_method(sequence, "__reversed__"):
            return call(method, sequence)
        if user_method(sequence, "__getitem__"):
            return call(iterators.backwards, sequence)
        current().outer.expose(sequence, depth=1)
        environment().viewed.add(id(sequence))
        return new(reversed(sequence) if is_inert(sequence) else fold(reversed, (sequence,), {}))
    length = sequence.count() if isinstance(sequence, TracedRange) else steps.length()
    last = plain("subtract", length, 1)
    count = steps.length if isinstance(sequence, StandIn) else lambda: length
    backwards = Steps(count, lambda index: steps.at(plain("subtract", last, index)), steps.can_roll)
    return new(StepIterator(backwards))


def _is_pulled(items: Any) -> bool:
    """Whether `items` is one of Python's own iterators, which hide what they read."""
    return isinstance(items, Iterator) and not isinstance(items, Marker)


@model(itertools.pairwise, "f(x)")
def traced_pairwise(items: Any) -> Any:
    if _is_pulled(items):
        return new(itertools.pairwise(iterate(items)))
    return call(iterators.neighbours, items)


@model(itertools.accumulate, "f(x)", "f(ids, max, initial=ids[0])")
def traced_accumulate(iterable: Any, func: Any = None, *, initial: Any = None) -> Any:
    func = func or operator.add
    if _is_pulled(iterable):
        return new(itertools.accumulate(iterate(iterable), bind(func), initial=initial))
    return call(iterators.running, iterable, func, initial)


@model(itertools.count, "zip(x, f(k, 2))")
def traced_count(start: Any = 0, step: Any = 1) -> Any:
    if type(start) is type(step) is int:
        return new(itertools.count(start, step))
    if bool in python_types(start) and type(step) is int and step == 1:  # Python then counts in C's integers
        start = call(operator.add, start, 0)
    return call(iterators.counted, start, step)


def traced_repeat(object: Any, times: Any = None) -> Any:
    count = ENDLESS if times is None else plain("maximum", basic.as_size(to_tensors(times)), 0)
    return new(StepIterator(Steps(lambda: count, lambda index: object)))


def traced_cycle(iterable: Any) -> Any:
    guarded, items = snapshots.guard_for(iterable), collect(iterable)
    period = call(len, items)
    count = plain("multiply", plain("minimum", basic.as_size(to_tensors(period)), 1), ENDLESS)
    steps = Steps(lambda: count, lambda index: get_item(items, number(index) % period))
    return guarded(new(StepIterator(steps)))


@model(next, "f(iter(x))", "f((v for v in x if v > 9), x[0])", reads_contents=False)
def advance(iterator: Any, /, *default: Any) -> Any:
    if isinstance(iterator, Comprehension) and iterator.pulled is None and not iterator.is_named:
        return call(prelude.sequences.first, iterator, *default)
    if not isinstance(present(iterator), Iterator):
        raise refusal(f"`next` is given a {python_types(iterator)[0].__name__}, which is not an iterator")
    iterator = iterate_started(iterator)
    if not isinstance(iterator, StepIterator) or isinstance(length := iterator.steps.length(), int):
        return load(next(iterator, *default))
    iterator.position += 1
    steps, position = iterator.steps, iterator.position - 1
    has_item = python_bool(length > position)
    return control.choose(has_item, lambda: steps.at(position), lambda: call(prelude.sequences.first, (), *default))


@model(iter, "f(x)", reads_contents=False)
def _iter(items: Any, /) -> Any:
    """An iterator of the user's stays itself, so that a loop over it calls its `__iter__` again."""
    started = call(method, items) if (method := user_method(items := present(items), "__iter__")) else items
    return started if method and user_method(started, "__next__") else iterate_started(started)


def _wrapping(native: Any, roles: str, pushed: Callable[..., Any] | None, *samples: str) -> None:
    """Register a function that reads its arguments lazily. Python's own comes first, since it can be left and taken up.

    `roles` has a letter for each argument, the last repeated: an iterable, a function, a predicate or a value.
    """
    wrappers: dict[str, Callable[[Any], Any]] = {
        "i": iterate,
        "I": lambda sources: map(iterate, iterate(sources)),
        "T": lambda tests: (control.decided(control.truth(test)) for test in iterate(tests)),
        "f": lambda function: lambda *items: call(function, *items),
        "p": lambda test: lambda item: control.decided(control.truth(item if test is None else call(test, item))),
        "v": lambda value: value,
    }

    def wrap(*args: Any, **kwargs: Any) -> Any:
        if pushed and current().should_push():
            return call(pushed, *args, **kwargs)
        given = (wrappers[roles[min(at, len(roles) - 1)]](item) for at, item in enumerate(args))
        return new(native(*given, **kwargs))

    model(native, *samples)(wrap)


_wrapping(itertools.chain, "i", iterators.chained, "f(x, [x[0]])")
_wrapping(itertools.chain.from_iterable, "I", iterators.flattened, "f(m)")
_wrapping(itertools.compress, "iT", iterators.selected, "f(x, x > 0)")
_wrapping(itertools.dropwhile, "pi", iterators.dropped_while, "f(lambda v: v > 0, x)")
_wrapping(itertools.takewhile, "pi", iterators.taken_while, "f(lambda v: v > 0, x)")
_wrapping(itertools.islice, "iv", iterators.window_of, "f(x, 1, None, k)")
_wrapping(itertools.permutations, "iv", iterators.arrangements, "f(ids, 2)")
_wrapping(itertools.starmap, "fI", iterators.star_mapped, "f(max, zip(x, x[1:]))")
_wrapping(itertools.zip_longest, "i", iterators.padded_zip, "f(x, x[k:], fillvalue=x[0])")
_wrapping(itertools.cycle, "i", traced_cycle, "zip(x, f(ids[:2]))")
_wrapping(itertools.repeat, "v", traced_repeat, "f(a, k)")
_wrapping(itertools.filterfalse, "pi", None, "f(None, [0, 1])")
_wrapping(itertools.tee, "iv", None, "list(f([a, b])[1])")
_wrapping(itertools.combinations_with_replacement, "iv", None, "f([a, b], 2)")


@model(itertools.groupby, "[(key, len(list(group))) for key, group in f(ids, lambda i: i // 2)]")
def _group_by(iterable: Any, key: Any = None) -> Any:
    if are_plain(iterable, key) and not isinstance(iterable, np.ndarray):
        return run_natively(itertools.groupby, (iterate(iterable), key), {})
    return call(iterators.grouped, iterable, key)
