"""What the statements of a Python file say: where each lies, what it assigns, and whether it decides anything."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from pirx.process_wide import warnings_ignored

_LOOPS = (ast.For, ast.While)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True, eq=False, repr=False)
class Statement:
    """Of a compound statement, `lines` and `parts` are those of its header."""

    node: ast.stmt
    lines: range
    parts: list[ast.AST]
    loops: tuple[Statement, ...]
    """The loops around it in its function, outermost first."""
    scope: list[Statement]
    """Every statement of its function."""

    @property
    def is_loop(self) -> bool:
        return isinstance(self.node, _LOOPS)

    @property
    def body(self) -> range:
        """The lines that a loop repeats, or that an `if` runs when its test holds."""
        if not isinstance(self.node, (ast.If, *_LOOPS)):
            return range(0)
        return range(self.node.body[0].lineno, (self.node.body[-1].end_lineno or 0) + 1)

    @property
    def assigned(self) -> list[str]:
        """The variables that it binds, or writes into."""
        if not isinstance(self.node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            return []
        targets = self.node.targets if isinstance(self.node, ast.Assign) else [self.node.target]
        return [name for target in targets for name in _roots(target)]

    @property
    def tests(self) -> list[ast.AST]:
        """The conditions that its author wrote, other than a loop's."""
        found: list[ast.AST] = [self.node.test] if isinstance(self.node, ast.If) else []
        for part in self.parts:
            if isinstance(part, ast.IfExp):
                found.append(part.test)
            elif isinstance(part, ast.comprehension):
                found += part.ifs
            elif isinstance(part, ast.match_case) or _calls_cond(part):
                found.append(part)
        return found


def _calls_cond(part: ast.AST) -> bool:
    return isinstance(part, ast.Call) and getattr(part.func, "attr", getattr(part.func, "id", "")) == "cond"


def _roots(target: ast.expr) -> Iterator[str]:
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Subscript | ast.Starred):
        yield from _roots(target.value)
    elif isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            yield from _roots(item)


def statements_by_line(text: str) -> dict[int, list[Statement]]:
    """The statements on each line, which is seldom more than one. Text that does not parse has none."""
    try:
        with warnings_ignored():  # Python gave these when it compiled the file
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    by_line: dict[int, list[Statement]] = {}
    module: list[Statement] = []
    pending: list[tuple[ast.stmt, tuple[Statement, ...], list[Statement]]] = [(node, (), module) for node in tree.body]
    while pending:
        node, loops, scope = pending.pop()
        parts, inner, children = [], [], list(ast.iter_child_nodes(node))
        while children:
            if isinstance(child := children.pop(), ast.stmt):
                inner.append(child)
            else:
                parts.append(child)
                children += ast.iter_child_nodes(child)
        ends = [part.end_lineno or 0 for part in parts if isinstance(part, ast.expr)]
        last = max([node.lineno, *ends]) if inner else node.end_lineno or node.lineno
        statement = Statement(node, range(node.lineno, last + 1), parts, loops, scope)
        scope.append(statement)
        for line in statement.lines:
            by_line.setdefault(line, []).append(statement)
        repeated = node.body if isinstance(node, _LOOPS) else []
        if isinstance(node, _SCOPES):
            loops, scope = (), []
        pending += [(child, (*loops, statement) if child in repeated else loops, scope) for child in inner]
    return by_line
