"""What the inspector's three reports have in common."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any


class View(ABC):
    """`print` gives it as text, and Jupyter shows it as a page."""

    @abstractmethod
    def lines(self, colour: bool = False) -> Iterator[str]:
        """The text, which is safe to print."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """Data that `json.dumps` takes."""

    @abstractmethod
    def to_html(self, title: str = "") -> str:
        """A self-contained web page."""

    def __repr__(self) -> str:
        return "\n".join(self.lines())

    def _repr_html_(self) -> str:
        """A frame keeps the page and the notebook from touching each other's styles and scripts."""
        style = "width:100%;height:600px;border:1px solid #8884;resize:vertical"
        page = html.escape(self.to_html())
        return f'<iframe title="pirx" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
