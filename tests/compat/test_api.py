import re
from pathlib import Path

import pytest

import pirx
from tests.support.public_api import accepts_calls_of, members, pinned, surface

DOCS = Path(__file__).parents[2] / "docs"


def test_nothing_public_was_removed_or_changed():
    present = surface()
    lost = [old for old in pinned() if old not in present and not any(accepts_calls_of(new, old) for new in present)]
    assert lost == []


def test_everything_public_is_pinned():
    assert sorted(set(surface()) - set(pinned())) == [], "`make docs` pins these, for every later release"


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        ("f(a, /, b=1, *, c=2, d=3)", True),
        ("f(a, /, b=1, e=0, *rest, c=2, **more)", True),
        ("f(z, /, b=1, *, c=2)", True),
        ("g(a, /, b=1, *, c=2)", False),
        ("f(a, /, z=1, *, c=2)", False),
        ("f(a, /, b=5, *, c=2)", False),
        ("f(a, /, e=0, b=1, *, c=2)", False),
        ("f(a, /, b=1)", False),
        ("f(a, /, b=1, *, c=2, d)", False),
        ("f(a, b=1, /, *, c=2)", False),
        ("f", False),
    ],
)
def test_only_optional_parameters_may_be_added(new, is_compatible):
    assert accepts_calls_of(new, "f(a, /, b=1, *, c=2)") == is_compatible


def test_the_manual_names_everything_public():
    page = (DOCS / "api.md").read_text(encoding="utf-8")
    manual = " ".join(path.read_text(encoding="utf-8") for path in DOCS.glob("*.md"))
    names = [*pirx.__all__, *(name for _, listed in members().values() for name in listed.split())]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", page)] == []
    inner = [name for space in pirx.__all__ for name in getattr(getattr(pirx, space), "__all__", ())]
    assert [name for name in inner if not re.search(rf"[`.@]{name}\b", manual)] == []
    options = {line.split()[3] for line in pinned() if re.match(r"\$ pirx \w+ --", line)}
    assert [option for option in options if option not in manual] == []
