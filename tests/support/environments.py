"""Calls a jitted function, changes something that it read, and calls it again, beside plain Python.

`python -m tests.support.environments FIRST COUNT [BACKEND]` compares the results and effects of that many.
"""

import collections
import copy
import random
import re

import numpy as np

import pirx
from tests.support.twins import difference, module_of, run_seeds

_HEAD = """
import collections, copy, dataclasses, enum, functools, math, operator, types
import numpy as np

log = []


class Plain:
    shared = 2.0

    def __init__(self, gain=1.5):
        self.gain, self.count, self.on, self.weights, self.cache = gain, 2, True, np.arange(3.0), None

    def method(self, v):
        return v * self.gain
"""

#: How something is made; expressions that read a number from it; statements that change it. N is a new small number.
_PLACES = [
    ("g = 1.5", ["g", "g ** 2", "math.gamma(g)", "int(g)", "(g > 2)", "np.full(2, g).sum()"], ["g = N.5", "g = N", "g = np.float32(N)"]),
    ("n = 2", ["n", "sum(range(n))", "np.zeros(n).size", "len('ab' * n)", "x[n % 2]", "x[:n].sum()"], ["n = N", "n += 1", "n = True"]),
    ("flag = True", ["(2 if flag else 3)", "(flag is True)", "flag"], ["flag = not flag", "flag = N", "flag = np.True_"]),
    ("mode = 'a'", ["len(mode)", "(mode == 'a')", "{'a': 1}.get(mode, 5)", "len(f'{mode}!')"], ["mode += 'b'", "mode = 'a'"]),
    (
        "w = np.arange(4.0)",
        ["w.sum()", "w[1]", "len(w)", "w.shape[0]", "np.kaiser(3, w[1])[0]", "max(w)", "w.tolist()[0]", "w.T[2]", "(1 in w)"],
        ["w[1] = N", "w += 1", "w = np.arange(3.0 + N)", "w = w[::-1]", "w = w.astype('f4')", "w = w.astype(int)", "w = list(w)"],
    ),
    ("ids = np.array([1, 0])", ["ids.sum()", "x[ids][0]", "[3, 4][ids[0]]", "np.zeros(ids + 1).shape[0]"], ["ids[:] = ids[::-1].copy()", "ids = ids * 0"]),
    ("big = np.zeros(20_000)", ["big.sum()", "big[777]"], ["big[777] = N", "big[N] += 1"]),
    (
        "items = [1.0, 2.0, 3.0]",
        ["items[0]", "items[-1]", "len(items)", "sum(items)", "np.array(items).sum()", "sum(v for v in items)", "max(*items, 0)",
         "(2.0 in items)", "items[1:][0]", "(items + [1])[1]", "sorted(items)[0]", "bool(items)", "items.count(2)", "len(str(items))",
         "next(reversed(items))", "items[int(x[0] > 0)]", "(items == [1, 2, 3])", "copy.copy(items)[0]", "(x[:1] * items).sum()"],
        ["items[0] = N.0", "items.append(N.0)", "items.reverse()", "items = [N.0, 2.0]", "items[-1] = N", "items = tuple(items)"],
    ),
    ("pair = (1.0, [2.0])", ["pair[0]", "pair[1][0]", "len(pair)", "(lambda a, b: b[-1])(*pair[:2])"], ["pair[1][0] = N.0", "pair = (N.0, [1.0], 3)"]),
    (
        "table = {'a': 1.0, 'b': 2.0}",
        ["table['a']", "table.get('c', 7)", "('c' in table)", "len(table)", "sum(table.values())", "len(next(iter(table)))",
         "sum(v * len(k) for k, v in table.items())", "(lambda a, **rest: a + len(rest))(**table)", "dict(table)['a']",
         "{**table}['a']", "(table | {'z': 1})['a']", "len(max(table, key=table.get))", "copy.deepcopy(table)['a']", "len([k for k in table])"],
        ["for key, held in table.items(): table[key] = held * N", "table['a'] = N.0", "table['c'] = N.0", "table.pop('c', 0)", "table = {'long': 0.5, 'a': N}", "table['a'] = table.pop('a')"],
    ),
    ("keyed = {0: 1.0, 1: 2.0}", ["keyed[int(x[0] > 0)]", "keyed.get(len(x), 0.5)", "(len(x) in keyed)"], ["keyed[1] = N.0", "keyed[3] = N.0"]),
    ("deep = {'a': [{'w': np.ones(2)}]}", ["deep['a'][0]['w'].sum()", "sum(p['w'][0] for p in deep['a'])"], ["deep['a'][0]['w'][0] = N", "deep['a'].append({'w': np.ones(2) * N})", "deep['a'][0]['w'] = np.ones(N + 1)"]),
    ("behind = {'a': 1.0}\nview, proxy = behind.values(), types.MappingProxyType(behind)", ["sum(view)", "len(view)", "proxy['a']", "len(proxy)", "proxy.get('b', 3)", "('b' in proxy)"], ["behind['a'] = N.0", "behind['b'] = N.0"]),
    ("members = {1, 2}", ["len(members)", "(3 in members)", "max(members)", "(len(x) in members)", "len(members & {2, 3})"], ["members.add(N)", "members.discard(1)"]),
    ("queue = collections.deque([1.0, 2.0], 3)", ["queue[0]", "len(queue)", "sum(queue)", "np.array(queue)[-1]"], ["queue.append(N.0)", "queue.rotate()"]),
    ("ordered = collections.OrderedDict(a=1.0, b=2.0)", ["ordered['a']", "list(ordered.values())[0]"], ["ordered.move_to_end('a')", "ordered['a'] = N.0"]),
    ("counts = collections.Counter(a=2)", ["counts['a']", "counts['b']", "counts.total()"], ["counts['b'] += N", "counts['a'] += 1"]),
    ("chain = collections.ChainMap({}, {'a': 1.0})", ["chain['a']", "len(chain)"], ["chain['a'] = N.0", "chain.maps[1]['b'] = N"]),
    (
        "plain = Plain()",
        ["plain.gain", "plain.method(2)", "plain.shared", "Plain.shared", "Plain().method(1)", "Plain().shared", "plain.count",
         "getattr(plain, 'late', 9)", "hasattr(plain, 'late')", "vars(plain)['gain']", "len(vars(plain))", "plain.weights.sum()",
         "(1 if plain.on else 2)", "copy.copy(plain).gain", "bool(plain)", "operator.attrgetter('gain')(plain)",
         "(plain if x[0] > 0 else Plain(3.0)).gain", "len(type(plain).__name__)"],
        ["plain.gain = N.0", "plain.late = N", "plain.shared = N.0", "Plain.shared = N.0", "Plain.late = N", "plain.count = N",
         "Plain.method = lambda self, v: v + N", "plain.method = lambda v: v - N", "plain.weights[0] = N", "plain = Plain(N.0)",
         "plain.on = not plain.on", "Plain.__bool__ = lambda self: False", "Plain.__init__.__defaults__ = (N.0,)",
         "plain.__class__ = type('Other', (Plain,), {'shared': N.0})", "Plain.__getattr__ = lambda self, name: N if name == 'late' else object.__getattribute__(self, name)"],
    ),
    ("one = two = Plain()\nu = v = np.ones(2)", ["(one is two)", "(one == two)", "one.gain - two.gain", "(two in [one])", "len({one, two})", "(u is v)", "u[0] - v[0]"], ["two = Plain(N.0)", "two = Plain()", "two = one", "v = u * N", "v = u", "v = u.copy()"]),
    (
        "class Hooked(Plain):\n    __slots__ = ('held',)\n    @property\n    def twice(self): return 2 * self.gain\n"
        "    @functools.cached_property\n    def once(self): return 3 * self.gain\n    @classmethod\n    def of(cls): return cls.shared\n"
        "    @staticmethod\n    def fixed(): return 4\n    def method(self, v): return super().method(v) + 1\n"
        "    def __getattr__(self, name): return len(name)\n    def __len__(self): return self.count\n"
        "    def __getitem__(self, at): return [self.gain, 1][at]\n    def __mul__(self, other): return self.gain * other\n"
        "    def __call__(self): return self.gain\n    def __enter__(self): return self.gain\n    def __exit__(self, *error): pass\nhooked = Hooked()",
        ["hooked.twice", "hooked.once", "hooked.of()", "Hooked.fixed()", "hooked.method(1)", "hooked.other", "hooked.held", "len(hooked)",
         "hooked[0]", "sum(hooked)", "hooked * 2", "hooked()", "Hooked().twice"],
        ["hooked.gain = N.0", "hooked.other = N", "hooked.held = N", "hooked.count = N", "Hooked.twice = property(lambda self: N)",
         "vars(hooked).pop('once', 0)", "Plain.shared = N.0", "Hooked.fixed = staticmethod(lambda: N)", "Plain.method = lambda self, v: N",
         "Hooked.__mul__ = lambda self, other: N", "Hooked.__call__ = lambda self: N"],
    ),
    (
        "@dataclasses.dataclass\nclass Config:\n    gain: float = 1.0\n    size: int = 2\nconfig = Config()",
        ["config.gain", "dataclasses.replace(config, size=1).gain", "dataclasses.asdict(config)['size']", "(config == Config())", "Config().gain", "len(repr(config))"],
        ["config.gain = N.0", "config.size = N", "config = Config(N.5)"],
    ),
    (
        "def helper(v, by=2.0, *, plus=1):\n    return v * by + plus\ndef edited(v, by=2.0, *, plus=1):\n    return v - by\n"
        "bound = functools.partial(helper, by=3.0)",
        ["helper(1)", "helper(x[0], 2)", "bound(1)", "sum(map(helper, [1, 2]))"],
        ["helper.__defaults__ = (N.0,)", "helper.__kwdefaults__['plus'] = N", "helper.__code__ = edited.__code__", "helper = lambda v, by=1: N", "bound.keywords['by'] = N.0"],
    ),
    ("def make(held):\n    def get(): return held\n    def put(new):\n        nonlocal held\n        held = new\n    return get, put\nget, put = make(1.0)", ["get()"], ["put(N.0)", "put(N)", "get, put = make(N.5)"]),
    ("library = types.ModuleType('library')\nlibrary.scale, library.act = 2.0, np.tanh", ["library.scale", "library.act(x[0])", "getattr(library, 'late', 0)"], ["library.scale = N.0", "library.act = np.sin", "library.late = N"]),
    (
        "kept = Plain()\nkept.last, kept.history = np.zeros(2), [np.zeros(2)]",
        ["kept.last[0]", "len(kept.history)", "kept.history[-1][0]", "kept.history[0][1]", "kept.count", "(kept.last is kept.history[-1])"],
        ["kept.last = x", "kept.last = x[1::-1]", "kept.last = kept.last + N", "kept.last += N", "kept.history.append(kept.last)", "kept.count += N",
         "kept.history.append(kept.last * N)", "kept.history = [kept.last]", "kept.last = kept.last[::-1]", "kept.last, kept.weights = kept.weights, kept.last"],
    ),
    (
        "rng = twin = np.random.default_rng(1)\nsampler = Plain()\nsampler.rng = np.random.RandomState(2)",
        ["rng.random()", "twin.normal(x).sum()", "rng.integers(9)", "sampler.rng.randn()", "rng.choice(x)", "sampler.rng.permutation(x)[0]",
         "copy.deepcopy(rng).random()", "rng.bit_generator.state['has_uint32']", "rng.beta(1, 2)", "(rng is twin)"],
        ["twin = np.random.default_rng(N)", "twin = rng", "rng.random(N)", "sampler.rng = rng", "sampler.rng = np.random.RandomState(N)", "rng.shuffle(x)",
         "twin = np.random.Generator(rng.bit_generator)", "rng = np.random.Generator(np.random.MT19937(N))", "rng.bit_generator.state = twin.bit_generator.state"],
    ),
    (
        "import random\nrandom.seed(1)\nnp.random.seed(1)",
        ["np.random.rand()", "np.random.normal(size=len(x))[-1]", "random.random()", "random.gauss()", "random.randint(0, len(x))", "np.random.get_state()[2]"],
        ["np.random.seed(N)", "random.seed(N)", "np.random.randn()", "random.gauss()", "np.random.shuffle(x)"],
    ),
    (
        "window = alias = [1.0, 2.0]\nholder = Plain()\nholder.items, nested, push = window, [window, [3.0]], window.append",
        ["sum(window)", "len(alias)", "sum(window[-2:])", "holder.items[-1]", "(window is alias)", "(holder.items is window)", "sum(map(sum, nested))",
         "window[0]", "np.mean(alias)", "(nested[0] is window)", "sum(holder.items[:1])"],
        ["window.append(N.0); window.pop(0)", "alias.insert(0, N.0)", "window.sort(reverse=True)", "window[int(x[0] > 0)] = N.0", "push(N.0)",
         "del window[2:]", "alias = [N.0, 1.0]", "holder.items = list(alias)", "window[:] = [N.0, N]", "holder.items = window if x[0] > 0 else [N.0]",
         "window += [N.0]", "nested.reverse()", "holder.items.append(N.0); window = window[-2:]", "holder.items, alias = alias, holder.items"],
    ),
    (
        "frames = collections.deque([np.ones(2)], 3)\nfirst, tracks = frames[0], [Plain(), Plain(2.5)]\nlead = tracks[0]",
        ["np.mean(frames)", "frames[-1][0]", "len(frames)", "(frames[0] is first)", "first[0]", "sum(t.gain for t in tracks)", "(lead in tracks)", "lead.count"],
        ["frames.append(x[:2] * N)", "frames.appendleft(x[:2])", "frames.rotate()", "first += 1", "frames[0][0] = N.0", "frames.append(frames.popleft())",
         "tracks.append(Plain(N.0)); del tracks[0]", "tracks.reverse()", "tracks[-1].gain = N.0", "tracks.sort(key=lambda t: t.gain)", "lead.count += 1"],
    ),
    (
        "import heapq\ntally, cells, heap = collections.defaultdict(int), {(0, 1): 2.0}, [(1.0, 2)]\nseen, keys = {1}, tally.keys()",
        ["len(tally)", "sum(k * v for k, v in tally.items())", "tally[len(x)]", "cells.get((0, len(x)), 0.5)", "next(iter(cells))[1]", "heap[0][0]",
         "len(heap)", "(len(x) in seen)", "len(seen)", "len(keys)", "list(cells.values())[-1]"],
        ["tally[N] += 1", "tally.pop(N, 0)", "cells[0, N] = N.0", "cells[1, 1] = cells.pop((1, 1), N.0)", "heapq.heappush(heap, (N.0, N))",
         "heapq.heapreplace(heap, (N.0, 1))", "seen.add(N)", "seen.discard(N)", "seen ^= {N}", "tally.clear()", "tally['text'] = N", "cells.update({(N, 0): 1})"],
    ),
    (
        "fresh, blank, nobody, marks = [], {}, set(), collections.Counter()",
        ["len(fresh)", "sum(fresh)", "bool(blank)", "blank.get(len(x), 0.5)", "(len(x) in nobody)", "marks[len(x)]", "len(marks)"],
        ["fresh.append(N.0)", "fresh.append(0.0); fresh[int(x[0] > 0)] = N.0", "del fresh[int(x[0] > 0)]", "fresh.clear()", "blank[N] = 1.0",
         "del blank[N]", "nobody.add(N)", "nobody.remove(N)", "del marks[N]", "marks[N] += 1"],
    ),
    ("", ["abs(x[0])", "round(2.5)"], ["abs = lambda v: N", "round = math.ceil"]),
    ("@functools.singledispatch\ndef kind(v): return 1", ["kind(x)", "kind(2)"], ["kind.register(np.ndarray, lambda v: N)", "kind.register(int, lambda v: N)"]),
    ("base = 1.0\n@functools.cache\ndef remembered(k): return k * base", ["remembered(2)"], ["base = N.0", "remembered.cache_clear()"]),
    ("class Color(enum.Enum):\n    RED = 1\n    BLUE = 2\ncolor = Color.RED", ["color.value", "(color is Color.RED)", "len(color.name)"], ["color = Color.BLUE", "color = Color.RED"]),
    ("unsourced = eval('lambda v: v * factor + len(listed)')\nfactor, listed = 2.0, [1]", ["unsourced(x[0])", "unsourced(1)"], ["factor = N.0", "listed.append(N)"]),
    (
        "lazy = Plain()\ndef filled():\n    if lazy.cache is None:\n        lazy.cache = lazy.count * 2\n        return 0\n    return lazy.cache",
        ["filled()"], ["lazy.cache = None", "lazy.count = N"],
    ),
]  # fmt: skip

#: How a function uses a number R that it reads.
_USES = [
    "total = total + R",
    "total = total * 0.5 + x * R",
    "if x[0] > 0:\n        total = total + R",
    "for _ in x:\n        total = total + R",
    "part = 0\n    for each in x:\n        part = part + each + R\n    total = total + part",  # its body is traced twice
    "if R > 1:\n        total = total - 1",
    "total = total + (lambda: R)()",
    "total = total + sum([R for _ in range(2)])",
]
_EFFECTS = ["log.append(len(log))", "x[0] += 1", "y += 1", "total = total + (x is y)"]


def _write(rng, change):
    """A change as the function's own statement, perhaps of a traced number, in a traced branch, a loop or a `try`."""
    change = re.sub(r"\bN\.\d", lambda _: rng.choice(["2.5", "float(x[1])", "float(x[0])"]), change)
    change = re.sub(r"\bN\b", lambda _: rng.choice(["2", "3", "len(x)"]), change)
    caught = "try:\n        {}\n    except LookupError:\n        total = total - 5"
    return rng.choice(["{}", "{}", "if x[0] > 0:\n        {}", "for _ in x:\n        {}", caught]).format(change)


def generate(seed):
    """A module's source, and the changes between its calls. Its `looks` read all that may have changed."""
    rng = random.Random(seed)
    places = rng.sample(_PLACES, rng.choice([1, 1, 2, 3]))
    lines = [
        rng.choice(_USES).replace("R", f"({rng.choice(reads)})")
        for _, reads, _ in places
        for _ in range(rng.randint(1, 2))
    ]
    writes = [_write(rng, rng.choice(rng.choice(places)[2])) for _ in range(rng.choice([0, 0, 1, 1, 2]))]
    for line in (*writes, *rng.sample(_EFFECTS, rng.random() < 0.15)):
        lines.insert(rng.randint(0, len(lines)), line)
    rebound = sorted(
        {
            name
            for line in writes
            for name in re.findall(r"(?:^ *|; |, )(\w+)(?:, (put))? [+^]?= ", line, re.M)[:1]
            for name in name
            if name
        }
    )
    body = "".join(
        f"    {line}\n" for line in [*(f"global {name}" for name in rebound), "total = x * 0.0", *lines, "return total"]
    )
    looks = "".join(
        f"lambda x: {read}, " for _, reads, _ in places for read in reads if "once" not in read and "filled" not in read
    )
    source = "\n".join([_HEAD, *(made for made, _, _ in places), f"looks = [{looks}]", f"def function(x, y):\n{body}"])
    changes = [re.sub(r"\bN\b", str(rng.randint(1, 6)), rng.choice(rng.choice(places)[2])) for _ in range(4)]
    return source, ["", *changes, ""]


def _outcome(function, *arguments):
    try:
        return copy.deepcopy(function(*arguments))
    except Exception as error:
        return type(error).__name__


def _error_in_python(cls, function, *arguments):
    """With a named back end, a call that raises has had no effect. Python must raise the same, and makes them."""
    try:
        function(*arguments)
    except cls:
        return cls.__name__
    except Exception:
        pass
    return f"{cls.__name__}, which Python does not raise"


def _story(source, changes, wrap):
    """Each call's result or error, its arguments afterwards, and the log. A refused call is made in plain Python."""
    module, seen, refusals = module_of(source), [], 0
    function = wrap(module.function)
    for turn, change in enumerate(changes):
        x = np.array([1.0, -2.0, 3.0, 0.5][: 2 + turn % 3]) * (-1) ** (turn // 2)
        y = x if turn % 3 == 1 else x.copy()
        try:
            exec(change, vars(module), collections.ChainMap(vars(module), {"x": x.copy()}))
            try:
                result = function(x, y)
            except pirx.PirxError:
                refusals += 1
                result = module.function(x, y)
            except Exception as error:
                if function is module.function:
                    raise
                result = _error_in_python(type(error), module.function, x, y)
        except Exception as error:
            result = type(error).__name__
        seen.append((result, x.copy(), y.copy(), list(module.log), [_outcome(look, x) for look in module.looks]))
        x *= 3  # what the function has kept of it changes too
    return seen, refusals


def judge(seed, backend="numpy"):
    """ "right", "refused" or "wrong", and the details."""
    source, changes = generate(seed)
    want, _ = _story(source, changes, lambda function: function)
    got, refusals = _story(source, changes, lambda function: pirx.jit(function, backend=backend))
    for turn, why in enumerate(difference(*pair, 1e-6) for pair in zip(got, want, strict=True)):
        if why:
            return "wrong", f"{why}, after {changes[: turn + 1]}\n{source[source.rindex('def function') :]}"
    return "refused" if refusals > sum(isinstance(result, str) for result, *_ in want) else "right", source


if __name__ == "__main__":
    run_seeds(judge)
