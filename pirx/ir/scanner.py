"""The tokens of the text form, and the quoting of names in it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn, TypeVar

from pirx.errors import ParseError
from pirx.ir.limits import MAX_TEXT_NESTING

T = TypeVar("T")

IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
DOTTED = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.]*")
_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
_SPACE = re.compile(r"(?:\s+|#[^\n]*)*")


def quote(text: str) -> str:
    """`text` as a JSON string that is safe to print: whatever a terminal would act on is escaped."""
    return json.dumps(text, ensure_ascii=not text.isprintable())


def printable(text: str) -> str:
    """`text` with control characters, escape codes and line breaks spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quote_unless(pattern: re.Pattern[str], name: str) -> str:
    return name if pattern.fullmatch(name) else quote(name)


class Scanner:
    """A cursor over text that skips spaces and `#` comments."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        self._depth = 0
        self._advance(0)

    def _advance(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.position = space.end() if space else position

    def fail(self, expected: str) -> NoReturn:
        rest = self.text[self.position : self.position + 30].split("\n")[0]
        line = self.text.count("\n", 0, self.position) + 1
        where = f"on line {line}" if "\n" in self.text else f"in {quote(self.text[:120])}"
        raise ParseError(f"expected {expected} {where}, found {quote(rest) if rest else 'the end'}")

    def peek(self, token: str) -> bool:
        return self.text.startswith(token, self.position)

    def accept(self, token: str) -> bool:
        found = self.peek(token)
        if found:
            self._advance(self.position + len(token))
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail(f"`{token}`")

    def expect_end(self) -> None:
        if self.position < len(self.text):
            self.fail("the end")

    def match(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self.text, self.position)
        if found is None:
            return None
        self._advance(found.end())
        return found.group()

    def string(self) -> str:
        start = self.position
        try:
            return str(json.loads(self.match(_STRING) or ""))
        except ValueError:
            self.position = start
            self.fail("a quoted string")

    def name(self, pattern: re.Pattern[str], what: str) -> str:
        """The inverse of `quote_unless`."""
        return self.string() if self.peek('"') else self.match(pattern) or self.fail(what)

    def separated(self, item: Callable[[], T], closing: str) -> list[T]:
        """Items with commas between, up to and including `closing`."""
        items: list[T] = []
        while not self.accept(closing):
            if items and not self.accept(","):
                self.fail(f"`,` or `{closing}`")
            items.append(item())
        return items

    @contextmanager
    def nested(self) -> Iterator[None]:
        self._depth += 1
        if self._depth > MAX_TEXT_NESTING:
            self.fail(f"at most {MAX_TEXT_NESTING} nested brackets")
        yield
        self._depth -= 1
