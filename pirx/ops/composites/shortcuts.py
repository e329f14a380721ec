"""The composites that NumPy's own code beats on large arrays. Under `jit`, the sizes of each call decide which runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pirx.ops import allow_list
from pirx.ops.composites.arguments import as_array, is_sequence
from pirx.ops.dispatch import FUNCTIONS
from pirx.ops.library import PORTABLE, Portable


def _register(names: str, is_quicker: Callable[..., Any]) -> None:
    for name in (f"numpy.{name}" for name in names.split()):
        PORTABLE[name] = Portable(FUNCTIONS[allow_list.resolve(name)].function, is_quicker)


def _few_elements(limit: int) -> Callable[..., Any]:
    return lambda *args, **kwargs: as_array(args[0]).size <= limit


def _small_matrices(limit: int) -> Callable[..., Any]:
    return lambda *args, **kwargs: as_array(args[0]).shape[-1] <= limit


def _norm(x: Any, ord: Any = None, *args: Any, **kwargs: Any) -> Any:
    """Only some orders need singular values."""
    return (
        not (as_array(x).ndim == 2 and isinstance(ord, int | str) and ord in (2, -2, "nuc")) or as_array(x).size <= 16
    )


def _isin(element: Any, test_elements: Any, *args: Any, **kwargs: Any) -> Any:
    """For integers, NumPy has a table."""
    return as_array(element).dtype.kind == "f" or as_array(element).size * as_array(test_elements).size <= 4096


def _histogram(a: Any, bins: Any = 10, *args: Any, **kwargs: Any) -> Any:
    """For given edges, NumPy sorts the data."""
    return not is_sequence(bins) or as_array(a).size <= 1024


def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    return not as_array(obj).ndim or as_array(arr).size <= 4096


def register_shortcuts() -> None:
    """Each limit is about where the two take the same time, with a call's few microseconds counted."""
    _register("linalg.inv linalg.solve", _small_matrices(8))
    _register("linalg.cholesky linalg.det linalg.slogdet", _small_matrices(4))
    _register("linalg.qr linalg.eigvalsh linalg.svd linalg.svdvals linalg.matrix_rank", _few_elements(16))
    _register("linalg.pinv linalg.lstsq polyfit", _few_elements(36))
    _register("linalg.matrix_power", lambda a, n: int(n) >= 0 or as_array(a).shape[-1] <= 8)
    _register("linalg.norm linalg.matrix_norm", _norm)
    _register("sort partition argpartition interp", _few_elements(128))
    _register("median nanmedian quantile nanquantile percentile nanpercentile", _few_elements(256))
    _register("unique", _few_elements(256))
    _register("histogram", _histogram)
    _register("setdiff1d vander", _few_elements(256))
    _register(
        "insert",
        lambda arr, obj, values, axis=None: not as_array(obj).ndim or as_array(arr).size + as_array(values).size <= 256,
    )
    for name in ("scipy.special.erfc", "scipy.special.ndtr"):
        PORTABLE[name] = Portable(FUNCTIONS[name].function, _few_elements(8))
    _register("cov corrcoef bincount nanmax nanmin", _few_elements(1 << 14))
    _register("convolve correlate", lambda a, v, mode="": as_array(a).size * as_array(v).size <= 1024)
    _register("packbits", _few_elements(1 << 13))
    _register("repeat", lambda a, repeats, axis=None: not as_array(repeats).ndim or as_array(a).size <= 16)
    _register("isin", _isin)
    _register("delete", _delete)
