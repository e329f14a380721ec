"""Turns each block of control flow into a nested function, and each exit into flags.

Variables stay Python's own closure cells, which the runtime saves, restores and joins around a traced region.
"""

from __future__ import annotations

import ast
import copy
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from pirx.tracing.convert import names
from pirx.tracing.convert.expressions import Expressions, leaves_of, pattern_of
from pirx.tracing.convert.liveness import Live, Liveness
from pirx.tracing.convert.normalize import can_push, normalize, pushing
from pirx.tracing.convert.source import NotConvertibleError
from pirx.tracing.convert.syntax import (
    EMIT,
    RESULT,
    RETURNED,
    assign,
    call,
    cells,
    define,
    load,
    on_line,
    runtime,
    signature,
    thunk,
)

_OTHER_BINDERS = (*names.DEFINITIONS, ast.alias, ast.ExceptHandler, ast.Delete)


class _Loop(NamedTuple):
    node: ast.For | ast.While
    broke: str
    """The flag that ends the loop."""
    skipped: str
    """The flag that ends this iteration."""


def convert_function(function: ast.FunctionDef) -> None:
    """Convert the body of `function`, in place."""
    is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in names.in_scope(function.body))
    if is_generator and can_push(function.body):
        function.body = _both_forms(function)
    else:
        _convert_body(function, is_generator)
    _drop_annotations(function)


def _drop_annotations(function: ast.FunctionDef) -> None:
    for parameter in names.parameters(function.args):
        parameter.annotation = None
    function.returns = None


def _needs_exception(handler: ast.ExceptHandler) -> bool:
    raises_again = any(isinstance(node, ast.Raise) and node.exc is None for node in ast.walk(handler))
    return raises_again or any(isinstance(node, ast.Name) and node.id == handler.name for node in ast.walk(handler))


def _convert_body(function: ast.FunctionDef, is_generator: bool) -> None:
    normalize(function, is_generator)
    function.body = (_Statements if is_generator else _ControlFlow)(function).function_body()


def _both_forms(function: ast.FunctionDef) -> list[ast.stmt]:
    """A generator as Python runs it, and as a plain function that passes its items on. The runtime picks one."""
    parameters = [parameter.arg for parameter in names.parameters(function.args)]
    push = define(".push", signature([*parameters, EMIT]), pushing(copy.deepcopy(function.body)))
    pull = define(".pull", signature(parameters), function.body)
    for form in (pull, push):
        _convert_body(on_line(form, function), is_generator=form is pull)
    return [pull, push, on_line(ast.Return(call("generator", *map(load, [".pull", ".push", *parameters]))), function)]


class _Statements:
    """Converts operations and leaves control flow to Python, as a generator needs."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.function, body = function, function.body
        self.globals = names.declared(body, ast.Global)
        self.nonlocals = names.declared(body, ast.Nonlocal)
        binders = (node for node in names.in_scope(body) if isinstance(node, _OTHER_BINDERS))
        if set(names.bound(binders)) & set(self.globals):
            raise NotConvertibleError("it binds or deletes a global other than by assignment")
        self.counter = itertools.count()
        receiver = next((parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)), None)
        self.expressions = Expressions(receiver, lambda name: name not in self.globals)
        self.value = self.expressions.visit

    def prologue(self) -> list[ast.stmt]:
        body, arguments = self.function.body, self.function.args
        parameters = [parameter.arg for parameter in names.parameters(arguments)]
        local = [name for name in names.bound(body) if name not in (*self.globals, *self.nonlocals, *parameters)]
        inner = [node for statement in body for node in ast.walk(statement)]
        shared = {name for node in inner if isinstance(node, ast.Nonlocal) for name in node.names}
        shared |= {node.target.id for node in inner if isinstance(node, ast.NamedExpr)}
        owned = [name for name in (*parameters, *local) if name in shared]
        written = [name for name in self.nonlocals if name in names.bound(body)]
        return [
            *([ast.Global(self.globals)] if self.globals else []),
            *([ast.Nonlocal(self.nonlocals)] if self.nonlocals else []),
            # An annotation makes a name local without binding it.
            *(ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(None), None, 1) for name in local),
            *([ast.Expr(call("own", cells(owned)))] if owned else []),
            *([ast.Expr(call("will_write", cells(written)))] if written else []),
            *([ast.Expr(call("new", load(arguments.kwarg.arg)))] if arguments.kwarg else []),
        ]

    def function_body(self) -> list[ast.stmt]:
        return [*self.prologue(), *self.block(self.function.body)]

    def temporary(self, stem: str) -> str:
        return f".{stem}{next(self.counter)}"

    def block(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        converted = []
        for node in statements:
            convert = getattr(self, f"convert_{type(node).__name__}", self.convert_other)
            converted += [on_line(new, node) for new in convert(node)]
        return converted

    def store(self, target: ast.expr, value: ast.expr) -> list[ast.stmt]:
        if isinstance(target, ast.Name) and target.id in self.globals:
            return [ast.Expr(call("set_global", value, thunk(ast.Constant(None)), target.id))]
        if isinstance(target, ast.Name):
            return [assign(target.id, call("named", target.id, value))]
        if isinstance(target, ast.Attribute):
            return [ast.Expr(call("set_attribute", value, self.value(target.value), target.attr))]
        if isinstance(target, ast.Subscript):
            return [ast.Expr(call("set_item", value, self.value(target.value), self.expressions.key(target)))]
        parts = {self.temporary("part"): leaf for leaf in leaves_of(target)}
        unpacked = ast.Tuple([ast.Name(name, ast.Store()) for name in parts], ast.Store())
        stores = [statement for name, leaf in parts.items() for statement in self.store(leaf, load(name))]
        return [ast.Assign([unpacked], call("unpack", value, pattern_of(target))), *stores]

    def convert_other(self, node: ast.stmt) -> list[ast.stmt]:
        if isinstance(node, ast.Global | ast.Nonlocal):
            return [ast.Pass()]
        if isinstance(node, ast.AsyncFunctionDef):
            raise NotConvertibleError("it defines a coroutine")
        return [self.expressions.generic_visit(node)]  # type: ignore[list-item]

    def convert_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        module = "." * node.level + (node.module or "")
        reads = (
            (name.asname or name.name, call("imported", thunk(ast.Constant(None)), module, name.name))
            for name in node.names
        )
        return [node, *(assign(name, value) for name, value in reads)]

    def convert_ClassDef(self, node: ast.ClassDef) -> list[ast.stmt]:
        """The methods are converted when they are called. Other expressions are given the class's names so far."""
        seen: list[str] = []

        def converted(value: Any) -> Any:
            used = [name for name in dict.fromkeys(seen) if name in names.read(value)]
            return value and on_line(ast.Call(thunk(self.value(value), used), list(map(load, used)), []), value)

        for statement in node.body:
            if isinstance(statement, ast.FunctionDef):
                statement.decorator_list = [on_line(call("bind", converted(d)), d) for d in statement.decorator_list]
                statement.args.defaults = list(map(converted, statement.args.defaults))
                statement.args.kw_defaults = list(map(converted, statement.args.kw_defaults))
                _drop_annotations(statement)
            elif isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
                text, statement.value = ast.unparse(statement.annotation), converted(statement.value)
                is_read = any(name in text for name in ("ClassVar", "InitVar", "KW_ONLY"))  # by `dataclass`
                statement.annotation = converted(statement.annotation) if is_read else ast.Constant(text)
            elif isinstance(statement, ast.Assign) and all(isinstance(t, ast.Name) for t in statement.targets):
                statement.value = converted(statement.value)
            elif not isinstance(getattr(statement, "value", statement), ast.Pass | ast.Constant):
                raise NotConvertibleError(f"the body of the class `{node.name}` does more than define names")
            seen += names.bound([statement]) if getattr(statement, "value", True) else []
        node.bases = [on_line(call("base", self.value(base)), node) for base in node.bases]
        for entry in node.keywords:
            entry.value = call("base", self.value(entry.value))
        node.decorator_list = [*(call("bind", self.value(d)) for d in node.decorator_list), runtime("defined_class")]
        return [node]

    def convert_Assign(self, node: ast.Assign) -> list[ast.stmt]:
        if len(node.targets) == 1:
            return self.store(node.targets[0], self.value(node.value))
        shared = self.temporary("value")
        stores = (statement for target in node.targets for statement in self.store(target, load(shared)))
        return [assign(shared, self.value(node.value)), *stores]

    def convert_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        target, kind, value = node.target, type(node.op).__name__, self.value(node.value)
        if isinstance(target, ast.Name):
            return self.store(target, call("in_place", kind, call("load", load(target.id)), value))
        if isinstance(target, ast.Attribute):
            return [
                ast.Expr(ast.Call(call("update_attribute", self.value(target.value), target.attr, kind), [value], []))
            ]
        update = call("update_item", self.value(target.value), self.expressions.key(target), kind)
        return [ast.Expr(ast.Call(update, [value], []))]

    def convert_Delete(self, node: ast.Delete) -> list[ast.stmt]:
        converted: list[ast.stmt] = []
        for target in (leaf for outer in node.targets for leaf in leaves_of(outer)):
            if isinstance(target, ast.Subscript):
                converted.append(ast.Expr(call("delete_item", self.value(target.value), self.expressions.key(target))))
            elif isinstance(target, ast.Attribute):
                converted.append(ast.Expr(call("delete_attribute", self.value(target.value), target.attr)))
            else:
                converted.append(ast.Delete([target]))
        return converted

    def convert_FunctionDef(self, node: ast.FunctionDef) -> list[ast.stmt]:
        self.expressions.convert_defaults(node.args)
        node.decorator_list = [call("bind", self.value(decorator)) for decorator in node.decorator_list]
        node.decorator_list.append(on_line(runtime("defined"), node))
        convert_function(node)
        return [node]

    def convert_Raise(self, node: ast.Raise) -> list[ast.stmt]:
        return [ast.Raise(node.exc and call("raising", self.value(node.exc)), node.cause and self.value(node.cause))]

    def convert_With(self, node: ast.With) -> list[ast.stmt]:
        body = self.block(node.body)
        for item in reversed(node.items):
            entered = self.temporary("entered")
            stores = self.store(item.optional_vars, load(entered)) if item.optional_vars else []
            manager = ast.withitem(call("managed", self.value(item.context_expr)), ast.Name(entered, ast.Store()))
            body = [ast.With([manager], [*stores, *body])]
        return body

    def try_else(self, node: ast.Try) -> list[ast.stmt]:
        return self.block(node.orelse)

    def convert_Try(self, node: ast.Try) -> list[ast.stmt]:
        if names.exits(node.finalbody):
            raise NotConvertibleError("it leaves a `finally` block by `return`, `break` or `continue`")
        orelse, body = self.try_else(node), self.block(node.body)
        for handler in node.handlers:
            handler.type = handler.type and self.value(handler.type)
            caught = thunk(handler.type or load("BaseException"))
            body = [ast.With([ast.withitem(call("catching", caught))], body)]
            handler.body = [on_line(ast.Expr(call("caught")), handler), *self.block(handler.body)]
        if node.finalbody:  # so that no outer `try` takes a fault past it
            body = [ast.With([ast.withitem(call("catching", thunk(ast.Tuple([], ast.Load()))))], body)]
        return [type(node)(body, node.handlers, orelse, self.block(node.finalbody))]

    convert_TryStar = convert_Try

    def convert_If(self, node: ast.If) -> list[ast.stmt]:
        test = call("decided", self.expressions.condition(node.test))
        return [ast.If(test, self.block(node.body), self.block(node.orelse))]

    def convert_While(self, node: ast.While) -> list[ast.stmt]:
        test = call("decided", self.expressions.condition(node.test))
        return [ast.While(test, self.block(node.body), self.block(node.orelse))]

    def convert_For(self, node: ast.For) -> list[ast.stmt]:
        item = self.temporary("item")
        body = [*self.store(node.target, load(item)), *self.block(node.body)]
        items = call("iterate", self.value(node.iter))
        return [ast.For(ast.Name(item, ast.Store()), items, body, self.block(node.orelse))]


class _ControlFlow(_Statements):
    def __init__(self, function: ast.FunctionDef) -> None:
        super().__init__(function)
        self.liveness = Liveness(function.body)
        self.loops: list[_Loop] = []

    def function_body(self) -> list[ast.stmt]:
        start = [*self.prologue(), assign(RETURNED, False), assign(RESULT, runtime("UNUSED"))]
        end = on_line(ast.Return(call("result", load(RESULT))), self.function.body[-1])
        return [*start, *self.block(self.function.body), end]

    # Flags

    def flags_set_by(self, kinds: Iterable[type]) -> list[str]:
        """The flags that these kinds of exit set, from the present loop."""
        flags = []
        for kind in kinds:
            ended = self.loops if kind is ast.Return else self.loops[-1:]
            flags += [RETURNED] * (kind is ast.Return) + [loop.skipped for loop in ended]
            flags += [loop.broke for loop in ended if kind is not ast.Continue]
        return sorted(set(flags))

    def exit_targets(self) -> tuple[tuple[str, Live], ...]:
        """Each flag that may be set here, with the variables that are live where it leads. The widest exit is first."""
        targets = [(RETURNED, self.liveness.always)]
        for loop in self.loops[-1:]:
            targets += [(loop.broke, self.liveness.after[loop.node]), (loop.skipped, self.liveness.at_head[loop.node])]
        return tuple(targets)

    def written(self, nodes: Sequence[ast.AST]) -> list[str]:
        kinds = names.exits(nodes)
        variables = [name for name in names.bound(nodes) if name not in self.globals]
        return [*variables, *self.flags_set_by(kinds), *[RESULT] * (ast.Return in kinds)]

    def convert_Break(self, node: ast.stmt) -> list[ast.stmt]:
        return [assign(flag, True) for flag in self.flags_set_by([type(node)])]

    convert_Continue = convert_Break

    def convert_Return(self, node: ast.Return) -> list[ast.stmt]:
        result = assign(RESULT, call("named", RESULT, self.value(node.value) if node.value else None))
        return [result, *self.convert_Break(node)]

    # Blocks

    def nested(self, variables: Sequence[str], body: Sequence[ast.stmt], *parameters: str) -> ast.FunctionDef:
        declarations: list[ast.stmt] = [ast.Global(self.globals)] if self.globals else []
        declarations += [ast.Nonlocal(list(dict.fromkeys(variables)))] if variables else []
        return define(self.temporary("block"), signature(parameters), [*declarations, *body])

    def branch(
        self, test: ast.expr, variables: Sequence[str], live: Live, *bodies: Sequence[ast.stmt]
    ) -> list[ast.stmt]:
        exits = self.exit_targets()
        blocks = [self.nested(variables, body) for body in bodies]
        seen = cells([*variables, *(flag for flag, _ in exits)])
        return [*blocks, ast.Expr(call("branch", test, *(load(block.name) for block in blocks), seen, live, exits))]

    def guard(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        """`statements`, which run unless an exit is under way. Each side notes what it knows of the flags."""
        flag = self.loops[-1].skipped if self.loops else RETURNED
        variables = [flag, *self.written(statements)]
        cleared = [
            assign(name, False) for name in {flag: None} | dict.fromkeys(self.flags_set_by(names.exits(statements)))
        ]
        live = self.liveness.after[statements[-1]]
        body = [*cleared, *super().block(statements)]
        guarded = self.branch(load(flag), variables, live, [assign(flag, True)], body)
        return [on_line(node, statements[0]) for node in guarded]

    def block(self, statements: Sequence[ast.stmt], is_guarded: bool = False) -> list[ast.stmt]:
        converted: list[ast.stmt] = []
        group: list[ast.stmt] = []
        for node in statements:
            group.append(node)
            if node is statements[-1] or names.exits([node]):
                converted += self.guard(group) if is_guarded else super().block(group)
                group, is_guarded = [], True
        return converted

    def try_else(self, node: ast.Try) -> list[ast.stmt]:
        return self.block(node.orelse, is_guarded=bool(names.exits(node.body)))

    def convert_Try(self, node: ast.Try) -> list[ast.stmt]:
        if not node.handlers or node.finalbody or any(map(_needs_exception, node.handlers)):
            return super().convert_Try(node)
        variables = self.written([*node.body, *(line for each in node.handlers for line in each.body), *node.orelse])
        bodies = [self.block(node.body), self.try_else(node), *(self.block(each.body) for each in node.handlers)]
        blocks, exits = [self.nested(variables, body) for body in bodies], self.exit_targets()
        body, otherwise, *rest = (load(block.name) for block in blocks)
        classes = (thunk(self.value(each.type) if each.type else load("BaseException")) for each in node.handlers)
        handlers = ast.Tuple(
            [ast.Tuple(list(pair), ast.Load()) for pair in zip(classes, rest, strict=True)], ast.Load()
        )
        seen = cells([*variables, *(flag for flag, _ in exits)])
        return [*blocks, ast.Expr(call("attempt", body, otherwise, handlers, seen, self.liveness.after[node], exits))]

    def convert_If(self, node: ast.If) -> list[ast.stmt]:
        variables = self.written([*node.body, *node.orelse])
        test = self.expressions.condition(node.test)
        return self.branch(test, variables, self.liveness.after[node], self.block(node.body), self.block(node.orelse))

    def loop(self, node: ast.For | ast.While, function: str, header: ast.expr, *item: str) -> list[ast.stmt]:
        loop = _Loop(node, self.temporary("broke"), self.temporary("skipped"))
        targets = [node.target] if isinstance(node, ast.For) else []
        after_else = self.written(node.orelse)
        self.loops.append(loop)
        own_flags = [loop.broke, loop.skipped]
        cleared = [*own_flags, *self.flags_set_by(names.exits(node.body))]
        variables = [*own_flags, *self.written([*targets, *node.body])]
        start: list[Any] = [assign(flag, False) for flag in cleared]
        start += [statement for target in targets for statement in self.store(target, load(*item))]
        body = self.nested(variables, [*start, *self.block(node.body)], *item)
        self.loops.pop()
        live = self.liveness.at_head[node] | self.liveness.after[node]
        run = call(function, header, load(body.name), cells(variables), live, loop.broke)
        converted = [*(assign(flag, False) for flag in own_flags), body, ast.Expr(run)]
        if node.orelse:
            converted += self.branch(
                load(loop.broke), after_else, self.liveness.after[node], [], self.block(node.orelse)
            )
        return converted

    def convert_While(self, node: ast.While) -> list[ast.stmt]:
        only_returns = names.always_exits([node]) and ast.Return in names.exits([node])
        converted = self.loop(node, "while_loop", thunk(self.expressions.condition(node.test)))
        return converted + (self.convert_Break(ast.Return()) if only_returns else [])  # so the flags are known again

    def convert_For(self, node: ast.For) -> list[ast.stmt]:
        return self.loop(node, "for_loop", self.value(node.iter), self.temporary("item"))
