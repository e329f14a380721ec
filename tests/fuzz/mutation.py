"""Mutations that keep a file's outer syntax whole, so that they reach the code behind it."""

import copy
import json
import re
from contextlib import suppress

NUMBERS = [0, 1, -1, 2, 3, 31, 33, 255, 10**6, 10**9, 2**31, 2**40, 2**53 + 1, 2**63 - 1, -(2**63), 2**64, 0.5, 1e308]
STRAYS = [None, True, False, "", "*", "\0", "é\x1b", [], {}, [[]], [None], {"$int": "1" * 30}, {"$float": "nan"}]
_WORD = re.compile(r"[0-9]+|[A-Za-z_][\w.]*")


def mutate_bytes(data, rng):
    """What stands in for libFuzzer's own mutator when a test runs without it."""
    at, other = sorted(rng.randrange(len(data) + 1) for _ in range(2))
    middle = rng.choice([b"", rng.randbytes(1), b"\xff" * 4, b"\0", data[at:other][:40]])
    return data[:at] + middle + data[at + rng.choice([0, len(middle), other - at]) :]


def random_size(rng, depth=3):
    if depth == 0 or rng.random() < 0.2:
        return str(rng.choice(["n", "m", "k", "min", '"a b"', rng.randrange(9), abs(rng.choice(NUMBERS[:-2]))]))
    form = rng.choice(["{}+{}", "{}-{}", "{}*{}", "({})*({})", "({})//({})", "({})%({})", "min({},{})", "max({},-{})"])
    return form.format(random_size(rng, depth - 1), random_size(rng, depth - 1))


def mutate_text(text, rng, others=""):
    """Replace a word by a size, by a word of `others`, or by a size that holds the text's own."""
    word = rng.choice([*_WORD.finditer(text)] or [re.match("", text)])
    inner = text.partition("[")[2].rpartition("]")[0] or "n"
    choices = [random_size(rng, rng.randrange(4)), rng.choice(_WORD.findall(others or text) or ["0"]), f"({inner})"]
    return text[: word.start()] + rng.choice(choices) + text[word.end() :]


def _places(document):
    found, pending = [], [document]
    while pending:
        node = pending.pop()
        for key, item in node.items() if type(node) is dict else enumerate(node):
            found.append((node, key))
            if type(item) in (dict, list):
                pending.append(item)
    return found


def _edit(document, donor, rng, plain):
    places = _places(document)
    node, key = rng.choice(places)
    old, given = node[key], rng.choice([places, _places(donor)])
    alike = [n[k] for n, k in given if type(n[k]) is type(old) and (k == key or type(k) is type(key) is int)] or [old]
    way = rng.randrange(10)
    if way == 0:
        del node[key]
    elif way == 1:
        node[key] = copy.deepcopy(rng.choice(STRAYS + NUMBERS))
    elif way == 2 and type(node) is list:
        node.insert(rng.randrange(len(node) + 1), copy.deepcopy(old))
    elif way == 2:
        source, name = rng.choice(given)
        node[str(name)] = copy.deepcopy(source[name])
    elif way == 3 and type(old) is str:
        node[key] = plain(old.encode(errors="replace"), rng).decode(errors="replace")
    elif way < 7 and type(old) is str:
        node[key] = mutate_text(old, rng, rng.choice(alike))
    elif way < 7 and type(old) in (int, float):
        node[key] = rng.choice([*NUMBERS, old + 1, old - 1, -old])
    else:
        node[key] = copy.deepcopy(rng.choice(alike))


def mutate_json(data, donor, rng, plain):
    """Edit the document in `data`, with parts of the one in `donor`. One time in ten, `plain` edits its bytes."""
    if rng.random() < 0.1:
        return plain(data, rng)
    try:
        document = json.loads(data)
        for _ in range(rng.choice([1, 1, 2, 4])):
            _edit(document, json.loads(donor), rng, plain)
        return json.dumps(document, separators=(",", ":")).encode()
    except (ValueError, TypeError, IndexError, RecursionError):  # it is no document, or an empty one
        return donor


def mutate_message(message, rng):
    """A protobuf message, with one field changed, dropped, or given what another of its type holds."""
    places, pending = [], [message]
    while pending:
        holder = pending.pop()
        for field, value in holder.ListFields():
            is_list = not isinstance(value, int | float | bytes | str) and not hasattr(value, "ListFields")
            places.append((holder, field, value, is_list))
            pending += (value if is_list else [value]) if field.message_type else []
    if not places:
        return message
    holder, field, value, is_list = rng.choice(places)
    alike = [
        item for _, other, held, listed in places if other.type == field.type for item in (held if listed else [held])
    ]
    extremes = [0, -1, 2, 9, 2**31 - 1, -(2**31)] if isinstance(alike[0], int) and field.type != field.TYPE_BOOL else []
    new = rng.choice(extremes if extremes and rng.random() < 0.5 else alike)
    if field.message_type or rng.random() < 0.2:
        value.__delitem__(rng.randrange(len(value))) if is_list else holder.ClearField(field.name)
        return message
    with suppress(ValueError):  # protobuf parses text that is no UTF-8, but does not take it, nor an unknown enum
        value.__setitem__(rng.randrange(len(value)), new) if is_list else setattr(holder, field.name, new)
    return message
