"""Every public function of NumPy takes traced arrays, or is listed here with the reason why not."""

import copy
import functools
import itertools
import warnings

import numpy as np
import pytest

import pirx.tracing.models
from pirx.ops.dispatch import FUNCTIONS, find
from pirx.tracing.core.registry import MODELS
from tests.support.twins import difference

REASONS = {
    "it reads or writes a file or a foreign buffer": """from_dlpack frombuffer fromfile fromregex genfromtxt load
        loadtxt save savetxt savez savez_compressed""",
    "it takes or gives text": """array2string array_repr array_str base_repr binary_repr datetime_as_string einsum_path
        format_float_positional format_float_scientific fromstring mintypecode typename""",
    "it needs a calendar of business days": "busday_count busday_offset is_busday",
    "it is about dtypes, so pass it `x.dtype`": """can_cast common_type datetime_data isdtype issubdtype min_scalar_type
        promote_types""",
    "it is about the layout of memory": "isfortran may_share_memory nested_iters require shares_memory",
    "it is about NumPy's own settings": """get_include get_printoptions getbufsize geterr geterrcall info printoptions
        set_printoptions setbufsize seterr seterrcall show_config show_runtime test""",
    "it gives a `matrix`, whose operators differ": "asmatrix bmat",
    "it takes a Python function, and has no model": "apply_over_axes frompyfunc mask_indices",
    "NumPy 2.6 added it; `min`, `max` and `pirx.ops.top_k` do its work": "minmax top_k",
    "NumPy has deprecated it": "row_stack",
}


def is_supported(function):
    return find(function) is not None or function in MODELS


def test_each_public_function_is_supported_or_has_a_reason():
    lacking = {
        f"{module.__name__}.{name}".removeprefix("numpy.")
        for module in (np, np.linalg, np.fft, np.emath)
        for name in module.__all__
        if callable(function := getattr(module, name)) and not isinstance(function, type) and not is_supported(function)
    }
    assert lacking == {name for names in REASONS.values() for name in names.split() if hasattr(np, name)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("number", [2, np.float64(1.5), np.array(1.5)], ids=repr)
def test_no_function_mistakes_a_scalar_for_an_array_with_no_axes(number):
    functions = [f for f in vars(np).values() if callable(f) and f in FUNCTIONS and not isinstance(f, np.ufunc | type)]
    compared = {}
    for function, others in itertools.product(functions, [(), (1,), (1, 3)]):
        try:
            want = function(copy.copy(number), *others)
            got = pirx.jit(functools.partial(function), backend="numpy")(copy.copy(number), *others)
        except Exception:  # NumPy takes no such arguments, or pirx refuses them
            continue
        compared[function.__name__, others] = "" if "empty" in function.__name__ else difference(got, want)
    assert len(compared) > 150 and {call: why for call, why in compared.items() if why} == {}


@pytest.mark.parametrize(
    "function",
    [lambda x: np.frexp(x[0], x), lambda x: np.trim_zeros(list(x)), lambda x: next(itertools.count(len(x) > 0))],
)
def test_a_result_of_an_unusual_class_is_pythons(function):
    with warnings.catch_warnings(action="ignore"):
        assert difference(pirx.jit(function)(np.arange(3.0)), function(np.arange(3.0))) == ""
