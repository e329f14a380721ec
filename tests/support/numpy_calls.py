"""Random calls of every supported function, with arguments drawn from NumPy's own signatures.

A composite may refuse any of them. It may not give another result than NumPy, nor any result where NumPy raises.
"""

import copy
import inspect
import random
import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.special

import pirx
from pirx.ir import Builder, TensorType, dims
from pirx.ir.structure import flatten
from pirx.ops.dispatch import FUNCTIONS, METHODS
from pirx.ops.interpreter import interpret
from pirx.ops.tensor import Tensor, as_tensor, building, is_weak

DTYPES = ["float64"] * 4 + ["float32"] * 3 + ["int64"] * 3 + ["int32", "int8", "uint8", "uint64", "float16", "bool"]
SHAPES = [(5,), (5,), (4,), (11,), (1,), (0,), (), (3, 3), (3, 3), (2, 3), (4, 2), (1, 3), (0, 3), (2, 0), (2, 3, 3)]
HUGE = [2**63 - 1, -(2**63), 2**62 + 1, np.uint64(2**64 - 1), np.uint64(2**63)]


class Draws(random.Random):
    """The arguments of one call. Most share a shape and a dtype, so that most calls are valid."""

    def __init__(self, seed):
        super().__init__(seed)
        self.rng = np.random.default_rng(self.getrandbits(32))
        self.shape, self.dtype = self.choice(SHAPES), self.choice(DTYPES)
        self.has_corners = True

    def pick(self, *options):
        option = self.choice(options)
        return option() if inspect.isroutine(option) else option

    def array(self, shape=None, dtype=None):
        shape = self.shape if shape is None else shape
        dtype = np.dtype(dtype or (self.dtype if self.random() < 0.7 else self.choice(DTYPES)))
        if dtype.kind == "f":
            values = self.rng.uniform(-3, 3, shape) if self.random() < 0.6 else self.rng.integers(-2, 4, shape)
            corners = [np.nan, np.nan, np.inf, -np.inf, -0.0, 0.0]
        else:
            values = self.rng.integers(-3 if dtype.kind == "i" else 0, 2 if dtype.kind == "b" else 5, shape)
            corners = [0] if dtype.kind == "b" else [np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1]
        result = np.array(values, dtype)
        for _ in range(self.choice([0, 0, 0, 1, 3]) if result.size and self.has_corners else 0):
            result.flat[self.randrange(result.size)] = self.choice(corners)
        return result[()]

    def other_shape(self):
        return self.pick(self.shape, self.shape, self.shape[-1:], self.shape[:1], self.shape[::-1], self.choice(SHAPES))

    def operand(self):
        return self.pick(self.array, self.array, lambda: self.array(self.other_shape()), self.number)

    def number(self):
        corners = [np.inf, np.nan, 300] * self.has_corners
        return self.pick(0, 1, 2, -1, 0.5, 2.0, -1.5, 0.0, True, *corners, lambda: self.array(()))

    def integer(self):
        huge = self.choice(HUGE) if self.has_corners else 0
        return self.pick(*[0, 1, 1, 2, 2, 3, 4, -1, -2, 7] * 2, np.int32(2), np.int8(-1), 1.0, huge)

    def axis(self):
        return self.pick(0, 0, 1, -1, -1, -2, 2, None, (0,), (0, 1), (1, 0), (-1, 0), ())

    def sizes(self):
        return self.pick(self.integer, self.shape, self.shape[::-1], lambda: (self.integer(), self.integer()), (-1,))

    def positions(self):
        dtype = self.pick("int64", "int64", "int64", "int8", "uint8", "uint64", "bool")
        return self.pick(self.integer, lambda: self.array(self.other_shape(), dtype), [0, 1], [2], [], [1, -1, 1])

    def mask(self):
        return self.array(self.other_shape(), self.pick(*["bool"] * 6, "int64", "float64"))

    def arrays(self):
        return self.pick([self.array(), self.operand()], (self.array(), self.array(), self.array()), self.array)

    def ascending(self):
        return np.sort(self.array((self.choice([0, 1, 3, 5, 5]),)))

    def shares(self, whole):
        shares = np.array(self.rng.choice([0, 0.1, 0.25, 0.3, 0.5, 0.7, 0.9, 1], self.pick((), (3,), (2, 1)))) * whole
        return self.pick(shares[()], shares.astype("float32")[()], shares.tolist(), 0, whole, 0.5 * whole, 1.5 * whole)


def _choices(*options):
    return lambda draws: draws.pick(*options)


def _by_name(table):
    return {name: draw for names, draw in table.items() for name in names.split()}


PARAMETERS = _by_name(
    {
        "a x m A arr ary ar array f filt val prototype self object element dst p": Draws.array,
        "axis axes source destination": Draws.axis,
        "axis1 axis2 axisa axisb axisc": _choices(0, 1, -1, -2, 2),
        "k n N M num offset deg decimals minlength ndim ndmin ndmax count edge_order": Draws.integer,
        "shape new_shape dims dimensions reps window_shape shift pad_width strides": Draws.sizes,
        "indices ind obj kth repeats indices_or_sections": Draws.positions,
        "where mask condition": Draws.mask,
        "arrays tup keys choices choicelist": Draws.arrays,
        "initial start stop step start_or_stop base nan posinf neginf left right dx d period discont": Draws.number,
        "ddof correction": _choices(0, 1, 2, 5, 0.5, -1),
        "rtol atol rcond tol": _choices(0, 1e-3, 0.3, None, -1),
        "dtype": lambda draws: draws.pick(None, *DTYPES),
        "order": _choices("C", "F", "K", "A", None, "x"),
        "casting": _choices("no", "safe", "same_kind", "unsafe"),
        "mode": _choices("raise", "wrap", "clip", "full", "same", "valid", "edge", "reflect", "symmetric", "constant"),
        "method": _choices("linear", "lower", "higher", "nearest", "midpoint", "hazen"),
        "kind": _choices("stable", None, "table", "sort", "introselect"),
        "ord": _choices(None, 0, 1, 2, -1, -2, 3, 0.5, np.inf, -np.inf, "fro", "nuc"),
        "side": _choices("left", "right"),
        "bitorder": _choices("big", "little"),
        "indexing": _choices("xy", "ij"),
        "trim": _choices("fb", "f", "b"),
        "UPLO": _choices("L", "U"),
        "device": _choices(None, "cpu", "gpu"),
        "like signature buffer sorter": _choices(None),
        "bins": lambda draws: draws.pick(draws.integer, draws.ascending),
        "range": _choices(None, (0, 2), (-1.5, 1.5), (1, 1), (2, 0)),
        "xp": Draws.ascending,
        "fp": lambda draws: draws.array((draws.choice([1, 3, 5, 5]),)),
        "condlist": lambda draws: [draws.mask(), draws.mask()],
        "multi_index": lambda draws: (draws.positions(), draws.positions()),
        "keepdims copy subok endpoint retstep sparse increasing equal_nan upper full_matrices compute_uv hermitian "
        "full cov writeable stable return_index return_inverse return_counts sorted assume_unique invert "
        "return_indices include_initial wrap overwrite_input returned rowvar bias density optimize "
        "return_sign": _choices(True, False),
    }
)
"""How to draw a parameter of this name. Any other is an operand."""

_SUBSCRIPTS = ("ij,ij", "ij,jk", "ii,i->i", "...i,...i->...", "i,j->ji", "ij,j", "...,...", "bij,bjk->bki", "ij,kl->")
OWN_PARAMETERS = {
    **{name: {"q": lambda draws: draws.shares(1)} for name in ("quantile", "nanquantile")},
    **{name: {"q": lambda draws: draws.shares(100)} for name in ("percentile", "nanpercentile")},
    **{name: {"args": lambda draws: [draws.sizes(), draws.sizes()]} for name in ("broadcast_shapes",)},
    **{name: {"n": _choices(0, 1, 2, 3, -1, -2)} for name in ("diff", "matrix_power")},
    "histogram": {"weights": lambda draws: draws.rng.integers(0, 5, draws.other_shape()).astype(draws.choice(DTYPES))},
    "polyfit": {**dict.fromkeys("xy", lambda draws: draws.array((5,))), "deg": _choices(0, 1, 2)},
    "ldexp": {"x2": Draws.positions},
    "svd": {"compute_uv": _choices(False)},
    **{
        name: dict.fromkeys(("a", "b", "x1", "x2"), lambda draws: draws.array(draws.pick((3,), (3, 3))))
        for name in ("cross", "matvec", "vecmat")
    },
    "searchsorted": {"a": Draws.ascending, "self": Draws.ascending},
    "digitize": {"bins": lambda draws: draws.ascending()[:: draws.pick(1, -1)], "right": _choices(True, False)},
    "qr": {"mode": _choices("reduced", "complete", "r")},
    "rollaxis": {"start": _choices(0, 1, 2, -1, -2, 3)},
    "tril_indices": {"m": Draws.integer},
    "triu_indices": {"m": Draws.integer},
    "choose": {"a": Draws.positions},
    "ix_": {"args": lambda draws: [draws.positions(), draws.positions()]},
    "reshape": {"*shape": lambda draws: [draws.sizes()]},
    "transpose": {"*axes": lambda draws: [draws.axis()]},
    "gradient": {"*varargs": lambda draws: [draws.number()] * draws.pick(0, 1, 2)},
    "einsum": {"*operands": lambda draws: [draws.choice(_SUBSCRIPTS), draws.array(), draws.operand()]},
    "tensordot": {"axes": _choices(0, 1, 2, -1, (0, 0), (1, 0), ([0, 1], [1, 0]))},
}
KEYWORDS = {
    "pad": ["constant_values", "reflect_type"],
    "clip": ["dtype"],
    "einsum": ["dtype", "casting"],
    "reduce": ["keepdims", "initial", "where"],
    **{name: ["keepdims", "initial", "where"] for name in ("sum", "prod", "max", "min")},
    **{name: ["keepdims", "where"] for name in ("mean", "var", "std")},
}
"""What `**kwargs` stands for."""
LEFT_OPEN = {"empty", "empty_like", "ndarray", "partition", "argpartition", "unique_values"}
"""NumPy fixes only the shapes and dtypes of their results."""
KEEP_SIGNS = {name for name, item in vars(np).items() if isinstance(item, np.ufunc) and not item.signature}
KEEP_SIGNS = KEEP_SIGNS - {"fmax", "fmin"} | {"clip", "round", "where", "nan_to_num"}
"""The sign of a zero counts. That of `fmax` and `fmin` depends on where in the array it is."""
BY_LAPACK = {
    *("solve", "inv", "det", "slogdet", "cholesky", "matrix_power", "qr", "svd", "svdvals", "eigvalsh", "pinv"),
    *("matrix_rank", "lstsq", "polyfit", "dot", "inner", "tensordot", "multi_dot"),
}
"""What they make of NaN, infinities and badly scaled matrices depends on the BLAS."""
PLAIN_MEANING = re.compile(
    "Cannot cast|is not iterable|has no len|has no attribute|missing 1 required|indices must be inte"
    "|too large to convert to C|signed integer is|kind='table'|only supported for booleans|ufunc 'positive'"
    "|not enough values to unpack|not broadcastable to correct shape|into shape .*newaxis|too many indices for array"
)
"""NumPy minds the type of an argument or meets a limit of its own, where the meaning is not in doubt."""


class Function(NamedTuple):
    name: str
    real: Any
    composite: Any


def functions():
    found = [Function(f"ndarray.{name}", getattr(np.ndarray, name), composite) for name, composite in METHODS.items()]
    for key, composite in FUNCTIONS.items():
        if isinstance(key, tuple):
            found.append(Function(f"{key[0].__name__}.{key[1]}", getattr(*key), composite))
        elif isinstance(key, str) and key.startswith("scipy."):
            found.append(Function(key, getattr(scipy.special, key.rpartition(".")[2]), composite))
        elif isinstance(key, np.ufunc) or getattr(key, "__module__", "").startswith("numpy"):
            found.append(Function(f"{getattr(key, '__module__', 'numpy')}.{key.__name__}", key, composite))
    return [function for function in found if _parameters(function)]


def _parameters(function):
    try:
        return list(inspect.signature(function.real).parameters.values())
    except ValueError:  # older versions of NumPy give none for what is written in C
        return []


def draw_call(function, draws, has_corners=True):
    name, args, kwargs = function.name.rpartition(".")[2], [], {}
    draws.has_corners = has_corners and name not in {*BY_LAPACK, "unique_all", "unique_inverse"}  # NaNs tie
    table, optional = PARAMETERS | OWN_PARAMETERS.get(name, {}), []
    for parameter in _parameters(function):
        if parameter.kind is parameter.VAR_POSITIONAL:
            draw = table.get(f"*{parameter.name}") or table.get(parameter.name)
            args += draw(draws) if draw else [draws.array(), draws.operand()]
        elif parameter.kind is parameter.VAR_KEYWORD:
            optional += KEYWORDS.get(name, [])
        elif parameter.default is parameter.empty or parameter.kind is parameter.POSITIONAL_ONLY:
            args.append(table.get(parameter.name, Draws.operand)(draws))
        elif parameter.name != "out" and not (parameter.name == "where" and isinstance(function.real, np.ufunc)):
            optional.append(parameter.name)
    for key in draws.sample(optional, min(len(optional), draws.choice([0, 1, 1, 2, 2, 3]))):
        kwargs[key] = table.get(key, Draws.operand)(draws)
    if kwargs.get("mode") == "wrap" and name != "pad" and re.search(r"\d{10}|e\+", repr(args)):
        kwargs["mode"] = "clip"  # NumPy wraps a position around by repeated subtraction
    kwargs.pop("sorted", None)
    if name == "argsort":  # NumPy's other orders of ties depend on the processor
        kwargs = {key: item for key, item in kwargs.items() if key != "kind"} | {"stable": True}
    if function.name.startswith("ndarray.") or function.composite.aliasing == "writes":
        args[0] = np.array(args[0])
    return args, kwargs


def _numpys_outcome(function, args, kwargs):
    args, kwargs = copy.deepcopy((args, kwargs))
    with warnings.catch_warnings(action="ignore"):
        try:
            result = function.real(*args, **kwargs)
        except Exception as error:
            return error
    return args[0] if function.composite.aliasing == "writes" else result


def as_program(function, args, kwargs, draws):
    """A program for the call, and its inputs. Arrays are inputs, and so are some numbers and sizes."""
    builder, inputs = Builder(), []
    has_numbers, has_sizes = draws.random() < 0.4, draws.random() < 0.5

    def traced(item):
        if type(item) in (tuple, list):
            return type(item)(map(traced, item))
        if not isinstance(item, np.ndarray | np.generic) and not (has_numbers and is_weak(item)):
            return item
        inputs.append(np.asarray(item))
        sizes = enumerate(inputs[-1].shape)
        shape = tuple(dims.symbol(f"n{len(inputs)}_{axis}") if has_sizes else size for axis, size in sizes)
        value = builder.add_input(TensorType(inputs[-1].dtype, shape), f"x{len(inputs)}")
        return Tensor(value, weak=is_weak(item))

    with building(builder):
        result = function.composite.function(*traced(args), **{key: traced(item) for key, item in kwargs.items()})
        builder.program.outputs = [as_tensor(leaf).value for leaf in flatten(result)[1]]
    return builder.program, inputs


def _difference(got, want, name, precision):
    if len(got) != len(want):
        return f"{len(got)} results, not {len(want)}"
    for ours, theirs in zip(map(np.asarray, got), map(np.asarray, want), strict=True):
        if name in ("quantile", "percentile") and not theirs.ndim and np.isnan(theirs) and np.isnan(ours):
            continue  # NumPy returns the array's own NaN, in the array's dtype
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            return f"{ours.dtype}{list(ours.shape)}, not {theirs.dtype}{list(theirs.shape)}"
        if theirs.dtype.kind == "f":
            tolerance = {2: 1e-2, 4: 1e-4, 8: 1e-9}[min(precision, theirs.itemsize)]
            scale = np.abs(theirs[np.isfinite(theirs)].astype(float)).max(initial=1)
            is_same = np.isclose(ours.astype(float), theirs.astype(float), 0, tolerance * scale, equal_nan=True)
        else:
            is_same = ours == theirs
        if name in KEEP_SIGNS and theirs.dtype.kind == "f":
            is_same &= (np.signbit(ours) == np.signbit(theirs)) | (theirs != 0)
        if not (name in LEFT_OPEN or is_same.all()):
            return f"{ours.tolist()}, not {theirs.tolist()}"
    return None


def outcome(function, seed, backend="numpy"):
    """ "right", "refused", "rejected" if NumPy raises too, or else what is wrong."""
    draws = Draws(f"{function.name} {seed}")
    args, kwargs = draw_call(function, draws)
    want = _numpys_outcome(function, args, kwargs)
    try:
        program, inputs = as_program(function, args, kwargs, draws)
        got = (
            interpret(program, inputs)
            if backend == "numpy"
            else flatten(pirx.Session(program, backend).run(*inputs))[1]
        )
    except Exception:
        return "rejected" if isinstance(want, Exception) else "refused"
    if isinstance(want, Exception) and "casting" not in kwargs and PLAIN_MEANING.search(str(want)):
        return "rejected"
    if isinstance(want, Exception):
        problem = f"a result, not {want!r}"
    else:
        precision = min([8, *(item.itemsize for item in inputs if item.dtype.kind == "f")])
        problem = _difference(got, flatten(want)[1], function.name.rpartition(".")[2], precision)
    return "right" if problem is None else f"{spelt(function, args, kwargs)} gives {problem}"


def spelt(function, args, kwargs):
    arguments = [*map(repr, args), *(f"{key}={item!r}" for key, item in kwargs.items())]
    return " ".join(f"{function.name}({', '.join(arguments)})".split())
