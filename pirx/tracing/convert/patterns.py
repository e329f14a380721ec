"""Turns a pattern of `match` into a test, which binds its names with `:=`."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable
from typing import Any

from pirx.tracing.convert.syntax import expression, load


def _all_of(tests: Iterable[ast.expr]) -> ast.expr:
    return ast.BoolOp(ast.And(), [ast.Constant(True), ast.Constant(True), *tests])


def _bound(name: str | None, value: ast.expr) -> list[ast.expr]:
    """A test that binds `name`. The value is put in a tuple, so that the test always holds."""
    return [ast.Tuple([ast.NamedExpr(ast.Name(name, ast.Store()), value)], ast.Load())] if name else []


def _item(container: ast.expr, key: Any) -> ast.expr:
    return ast.Subscript(copy.deepcopy(container), expression(key), ast.Load())


def _asked(question: str, *arguments: Any) -> ast.expr:
    return ast.Call(load(f".match_{question}"), [expression(copy.deepcopy(argument)) for argument in arguments], [])


def _sequence(parts: list[ast.pattern], subject: ast.expr) -> ast.expr:
    star = next((at for at, part in enumerate(parts) if isinstance(part, ast.MatchStar)), None)
    tests = [_asked("sequence", subject, len(parts) - (star is not None), star is not None)]
    for at, part in enumerate(parts):
        if isinstance(part, ast.MatchStar):
            tests += _bound(part.name, _asked("rest", subject, at, len(parts) - at - 1))
        elif not (isinstance(part, ast.MatchAs) and not part.name):
            tests.append(test_of(part, _item(subject, at if star is None or at < star else at - len(parts))))
    return _all_of(tests)


def _parts(pattern: ast.pattern, found: ast.expr, parts: list[ast.pattern], rest: str | None = None) -> ast.expr:
    """`found` gives a tuple of True and a value for each of `parts` and for the `rest`, or else an empty one."""
    name = f".found{pattern.lineno}.{pattern.col_offset}"
    tests = [test_of(part, _item(load(name), at)) for at, part in enumerate(parts, 1)]
    return _all_of([ast.NamedExpr(ast.Name(name, ast.Store()), found), *tests, *_bound(rest, _item(load(name), -1))])


def test_of(pattern: ast.pattern, subject: ast.expr) -> ast.expr:
    subject = copy.deepcopy(subject)
    if isinstance(pattern, ast.MatchValue):
        return ast.Compare(subject, [ast.Eq()], [pattern.value])
    if isinstance(pattern, ast.MatchSingleton):
        return ast.Compare(subject, [ast.Is()], [ast.Constant(pattern.value)])
    if isinstance(pattern, ast.MatchOr):
        return ast.BoolOp(ast.Or(), [test_of(part, subject) for part in pattern.patterns])
    if isinstance(pattern, ast.MatchSequence):
        return _sequence(pattern.patterns, subject)
    if isinstance(pattern, ast.MatchMapping):
        found = _asked("mapping", subject, ast.Tuple(pattern.keys, ast.Load()), bool(pattern.rest))
        return _parts(pattern, found, pattern.patterns, pattern.rest)
    if isinstance(pattern, ast.MatchClass):
        found = _asked("class", subject, pattern.cls, len(pattern.patterns), tuple(pattern.kwd_attrs))
        return _parts(pattern, found, [*pattern.patterns, *pattern.kwd_patterns])
    assert isinstance(pattern, ast.MatchAs)
    return _all_of([*([test_of(pattern.pattern, subject)] if pattern.pattern else []), *_bound(pattern.name, subject)])
