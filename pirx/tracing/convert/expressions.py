"""Turns each operation in an expression into a call of the runtime."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from pirx.tracing.convert import names
from pirx.tracing.convert.source import NotConvertibleError
from pirx.tracing.convert.syntax import call, cells, load, on_line, runtime, thunk


def pattern_of(target: ast.expr) -> Any:
    """How a target unpacks: None for a leaf, "*" for a starred one, else a tuple of patterns."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(map(pattern_of, target.elts))
    return "*" if isinstance(target, ast.Starred) else None


def leaves_of(target: ast.expr) -> list[ast.expr]:
    if isinstance(target, ast.Tuple | ast.List):
        return [leaf for part in target.elts for leaf in leaves_of(part)]
    return [target.value if isinstance(target, ast.Starred) else target]


def _binds_late(node: ast.ListComp | ast.GeneratorExp | ast.SetComp | ast.DictComp) -> bool:
    """Whether a function that outlives its turn of the comprehension reads a target, and so sees the last one."""
    targets = set(names.bound([clause.target for clause in node.generators]))
    inside = list(ast.walk(node))[1:]
    consumed = {id(argument) for inner in inside if isinstance(inner, ast.Call) for argument in inner.args}
    consumed = {id(inner) for inner in inside if isinstance(inner, ast.GeneratorExp)} & consumed
    lasting = (
        inner for inner in inside if isinstance(inner, ast.Lambda | ast.GeneratorExp) and id(inner) not in consumed
    )
    return bool(targets & names.captured(lasting))


class Expressions(ast.NodeTransformer):
    def __init__(self, receiver: str | None, assignable: Callable[[str], bool]) -> None:
        self.receiver = receiver
        """The first parameter, which `super()` needs once it is called from elsewhere."""
        self.assignable = assignable

    def visit(self, node: ast.AST) -> Any:
        converted = super().visit(node)
        return on_line(converted, node) if isinstance(node, ast.expr) else converted

    def deferred(self, node: ast.expr, parameters: Sequence[str] = ()) -> ast.expr:
        if any(isinstance(inner, ast.Yield | ast.YieldFrom) for inner in names.in_scope([node])):
            raise NotConvertibleError("it has a `yield` inside a conditional expression")
        return thunk(self.visit(node), parameters)

    def condition(self, node: ast.expr) -> ast.expr:
        """`node` where only its truth matters, so that the operands of `and` and `or` may differ in type."""
        if isinstance(node, ast.BoolOp):
            function = "all_hold" if isinstance(node.op, ast.And) else "any_holds"
            return on_line(call(function, *(self.deferred(_truth(value)) for value in node.values)), node)  # type: ignore[no-any-return]
        return on_line(call("truth", self.visit(node)), node)  # type: ignore[no-any-return]

    def key(self, node: ast.Subscript) -> ast.expr:
        return ast.Subscript(runtime("KEY"), self.visit(node.slice), ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return call("load", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            raise NotConvertibleError("it assigns to an attribute in an unusual place")
        return call("get_attribute", self.visit(node.value), node.attr)

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        if not isinstance(node.ctx, ast.Load):
            raise NotConvertibleError("it assigns to an item in an unusual place")
        return call("get_item", self.visit(node.value), self.key(node))

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        return (
            ast.Starred(call("iterate", self.visit(node.value)), node.ctx) if isinstance(node.ctx, ast.Load) else node
        )

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function = node.func.id if isinstance(node.func, ast.Name) else None
        if function == ".truth":
            return self.condition(node.args[0])
        if function == "super" and not node.args and self.receiver:
            return ast.Call(node.func, [load("__class__"), load(self.receiver)], [])
        if function and function.startswith(".match_"):
            return call(function[1:], *map(self.visit, node.args))
        self.generic_visit(node)
        named = [entry if entry.arg else ast.keyword(None, call("keywords", entry.value)) for entry in node.keywords]
        return ast.Call(runtime("call"), [node.func, *node.args], named)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return call("binary", type(node.op).__name__, self.visit(node.left), self.visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        if isinstance(node.op, ast.Not):
            return call("negate", self.condition(node.operand))
        return call("unary", type(node.op).__name__, self.visit(node.operand))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        first, *rest = node.values
        tail = rest[0] if len(rest) == 1 else ast.copy_location(ast.BoolOp(node.op, rest), rest[0])
        return call("short_circuit", isinstance(node.op, ast.And), self.visit(first), self.deferred(tail))

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        kinds = tuple(type(op).__name__ for op in node.ops)
        first, *rest = node.comparators
        return call("compare", kinds, self.visit(node.left), self.visit(first), *map(self.deferred, rest))

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        return call("choose", self.condition(node.test), self.deferred(node.body), self.deferred(node.orelse))

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        if not self.assignable(node.target.id):
            raise NotConvertibleError("it uses `:=` on a global")
        return call("assign", cells([node.target.id]), self.visit(node.value))

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        self.convert_defaults(node.args)
        own = [inner.target.id for inner in names.in_scope([node.body]) if isinstance(inner, ast.NamedExpr)]
        local = list(dict.fromkeys(name for name in own if name not in [a.arg for a in names.parameters(node.args)]))
        node.body = Expressions(None, lambda name: True).visit(node.body)
        if own:  # a lambda has no statements, so an inner one's parameters are its variables
            body = ast.BoolOp(ast.Or(), [call("own", cells(own)), node.body])
            node.body = ast.Call(thunk(body, local), [runtime("UNUSED")] * len(local), [])
        return call("defined", node)

    def convert_defaults(self, arguments: ast.arguments) -> None:
        arguments.defaults = [self.visit(default) for default in arguments.defaults]
        arguments.kw_defaults = [default and self.visit(default) for default in arguments.kw_defaults]

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        return call("join_text", *map(self.visit, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.expr:
        spec = self.visit(node.format_spec) if node.format_spec else ""
        return call("format_field", self.visit(node.value), chr(node.conversion) if node.conversion > 0 else "", spec)

    def visit_YieldFrom(self, node: ast.YieldFrom) -> ast.expr:
        return ast.YieldFrom(call("iterate", self.visit(node.value)))

    def _display(self, node: ast.expr) -> ast.expr:
        self.generic_visit(node)
        return call("new", node) if isinstance(getattr(node, "ctx", ast.Load()), ast.Load) else node

    visit_List = _display

    def visit_Dict(self, node: ast.Dict) -> ast.expr:
        keys = [key for key in node.keys if key]
        if len(keys) < len(node.keys):
            result = call("made", ast.Dict([], []))
            for key, value in zip(node.keys, node.values, strict=True):
                result = call("merged", result, self.visit(ast.Dict([key], [value]) if key else value))
            return result
        if all(isinstance(key, ast.Constant) for key in keys):
            return call("made", self.generic_visit(node))
        pairs: list[ast.expr] = [
            ast.Tuple(list(map(self.visit, pair)), ast.Load()) for pair in zip(keys, node.values, strict=True)
        ]
        return call("dict_of", ast.Tuple(pairs, ast.Load()))

    def visit_Set(self, node: ast.Set) -> ast.expr:
        if all(isinstance(item, ast.Constant) for item in node.elts):
            return call("made", node)
        return call("set_of", ast.Tuple(list(map(self.visit, node.elts)), ast.Load()))

    def visit_comprehension(self, node: ast.comprehension) -> ast.comprehension:
        """A clause that Python runs itself, so its length and its tests must be known now."""
        node.iter = call("iterate_unpacked", self.visit(node.iter), pattern_of(node.target))
        node.target = ast.Tuple([self.visit(leaf) for leaf in leaves_of(node.target)], ast.Store())
        node.ifs = [call("decided", self.condition(test)) for test in node.ifs]
        return node

    def _clauses(self, clauses: Sequence[ast.comprehension], element: ast.expr) -> ast.expr:
        if not clauses:
            return call("Element", self.visit(element))
        clause = clauses[0]
        inner = self._clauses(clauses[1:], element)
        for test in reversed(clause.ifs):
            inner = call("Filter", self.condition(test), thunk(inner))
        targets = [self.visit(leaf).id for leaf in leaves_of(clause.target)]
        parameters = [name if name not in targets[at + 1 :] else f".unused{at}" for at, name in enumerate(targets)]
        return call("Clause", self.visit(clause.iter), pattern_of(clause.target), thunk(inner, parameters))

    def _comprehension(self, node: Any, element: ast.expr, reader: str | None) -> ast.expr:
        if _binds_late(node):
            return self._display(node)
        items = call("new", call("Comprehension", self._clauses(node.generators, element)))
        return call(reader, items) if reader else items

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        return self._comprehension(node, node.elt, None)

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        is_subset = [ast.unparse(clause.target) for clause in node.generators] == [getattr(node.elt, "id", None)]
        return self._comprehension(node, node.elt, "subset" if is_subset else "collect")

    def visit_SetComp(self, node: ast.SetComp) -> ast.expr:
        return self._comprehension(node, node.elt, "set_of")

    def visit_DictComp(self, node: ast.DictComp) -> ast.expr:
        return self._comprehension(
            node, ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node), "dict_of"
        )


def _truth(node: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(load(".truth"), [node], []), node)
