import numpy as np
import pytest

from pirx import testing
from pirx.ir import parse_program

TEXT = "program(%x: f32[n]) { %a = tanh(%x) : f32[n]  %b = exp(%a) : f32[n]  return %b }"


def test_same_program_ignores_names_and_names_the_first_difference():
    testing.assert_same_program(parse_program(TEXT), parse_program(TEXT.replace("%a", "%other")))
    with pytest.raises(AssertionError, match=r"op 1 differs in its kind:\n.*exp.*\n.*log"):
        testing.assert_same_program(parse_program(TEXT), parse_program(TEXT.replace("exp", "log")))


def test_round_trip_takes_samples_in_each_form():
    x = np.array([np.nan, 1], np.float32)
    testing.assert_round_trip(parse_program(TEXT), [x, (x,), {"x": x}])


def test_round_trip_notices_a_change(monkeypatch):
    monkeypatch.setattr(testing, "deserialize_program", lambda path: parse_program(TEXT.replace("%a", "%other")))
    with pytest.raises(AssertionError, match="saved and loaded: op 0 differs in its names"):
        testing.assert_round_trip(parse_program(TEXT))
