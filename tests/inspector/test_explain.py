import json
import time

import numpy as np
import pytest

import pirx
from pirx.errors import PirxWarning

X = np.linspace(1, 2, 5)


def work(x, mode):
    y = x * 2 + 1
    while y.max() > 1:
        y = y / 2
    if mode == "clock":
        return time.time()
    return np.polyval(np.roots(y).real, 2), 2 ** int(x[0])


def test_each_trace_fallback_call_and_loop_is_explained():
    fast = pirx.jit(work)
    assert "has not been called yet" in repr(fast.explain()) and not fast.explain().is_compiled
    fast(X, "a"), fast(X.astype(np.float32), "a"), fast(X, "b")
    assert fast.explain().is_compiled
    with pytest.warns(PirxWarning):
        fast(X * 100, "a")
        fast(X, "clock")
    explained = fast.explain()
    assert [variant.cause for variant in explained.variants[:3]] == [[], ["the type of x"], ["mode"]]
    notes = {line.source.strip(): " ".join(line.runs_as) for line in explained.variants[0].lines}
    assert "vectorized" in notes["y = x * 2 + 1"] and "threads" in notes["y = x * 2 + 1"]
    assert "one turn at a time" in notes["while y.max() > 1:"]
    assert "calls `numpy.roots`" in notes["return np.polyval(np.roots(y).real, 2), 2 ** int(x[0])"]
    assert "test_explain.py" in explained.variants[3].fallback and not explained.is_compiled
    assert "64 bits" in explained.reruns[0]
    assert json.loads(json.dumps(explained.to_json()))["variants"][2]["cause"] == ["mode"]


def test_names_stay_text():
    def function(x):
        return x

    function.__name__ = function.__qualname__ = "<b>&\x1b"
    explained = pirx.jit(function).explain()
    assert "\x1b" not in repr(explained) and "<b>" not in explained.to_html()


def test_a_method_is_explained_too():
    class Scaler:
        @pirx.jit(backend="numpy")
        def apply(self, x):
            return x * 2

    Scaler().apply(X)
    assert "has 1 trace, for the numpy back end" in repr(Scaler().apply.explain())


def test_state_and_gradients_are_named_in_a_listing():
    generator, counts = np.random.default_rng(0), {"calls": 0}

    def noisy(x):
        counts["calls"] += 1
        return (x * generator.random()).sum()

    listing = repr(pirx.inspector.describe(pirx.grad(pirx.trace(noisy, X))))
    assert "state %generator: u64[8]" in listing and "%counts.calls becomes %counts.calls.1" in listing
    assert "%gradient.x = " in listing
