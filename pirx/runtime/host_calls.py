"""What generated code calls back into: Python's functions and NumPy's loops, as csrc/host/python_entry.c takes them."""

from __future__ import annotations

import ctypes
import functools
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pirx.errors import RunError
from pirx.ir import Location
from pirx.ir.types import Array, DType
from pirx.native.codegen.writer import HostCall
from pirx.ops.call_forms import parse_results
from pirx.ops.primitive import definition_of
from pirx.ops.primitives.calls import Call


class TensorKind(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.py_object),
        ("scalar_type", ctypes.py_object),
        ("exact_type", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("item_bytes", ctypes.c_int64),
        ("kind", ctypes.c_int64),
    )


class CallSite(ctypes.Structure):
    _fields_ = (
        ("function", ctypes.py_object),
        ("operands", ctypes.POINTER(TensorKind)),
        ("results", ctypes.POINTER(TensorKind)),
        ("operand_count", ctypes.c_int64),
        ("result_count", ctypes.c_int64),
    )


class _Ufunc(ctypes.Structure):
    """The start of NumPy's `PyUFuncObject`, after the header of any object."""

    _fields_ = (
        ("counts_and_identity", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_void_p)),
        ("data", ctypes.POINTER(ctypes.c_void_p)),
    )


def tensor_kinds(tensors: Sequence[tuple[DType, int]]) -> Any:
    kinds = (
        TensorKind(np.dtype(dtype.str), dtype.type, None, rank, dtype.itemsize, ord(dtype.kind))
        for dtype, rank in tensors
    )
    return (TensorKind * len(tensors))(*kinds)


_in_c_order = functools.partial(np.asarray, order="C")


def _run_for_c(kernel: Callable[..., list[Array]], location: Location, *operands: Array) -> tuple[Array, ...]:
    """`operands` are views of memory that a failed run frees, so no traceback may keep them."""
    try:
        return tuple(map(_in_c_order, kernel(*operands)))
    except BaseException as error:
        del operands
        for frame, _ in list(traceback.walk_tb(error.__traceback__))[1:]:
            if frame.f_globals.get("__name__", "").startswith(("pirx.", "numpy.")):
                frame.clear()
        if isinstance(error, RunError) and location:
            error.args = (f"{location}: {error}",)
        raise


def call_sites(calls: Sequence[HostCall]) -> Any:
    sites = []
    for call in calls:
        operands = tensor_kinds([(np.dtype(name), rank) for name, rank in call.operands])
        results = tensor_kinds(parse_results(call.attrs["results"]))
        if call.name == "call":
            are_arrays = all(rank for _, rank in call.operands)
            kernel = np.errstate(all="ignore")(Call.bound(**call.attrs, are_arrays=are_arrays))
        else:
            kernel = functools.partial(definition_of(call.name).kernel, **call.attrs)
        sites.append(
            CallSite(
                functools.partial(_run_for_c, kernel, call.location), operands, results, len(operands), len(results)
            )
        )
    return (CallSite * len(sites))(*sites)


def numpy_loops(wanted: Sequence[tuple[str, str]]) -> Any:
    words: list[int | None] = []
    for name, letter in wanted:
        ufunc = getattr(np, name)
        fields, at = (
            _Ufunc.from_address(id(ufunc) + object.__basicsize__),
            ufunc.types.index(f"{letter * ufunc.nin}->{letter}"),
        )
        words += fields.functions[at], fields.data[at] if fields.data else None
    return (ctypes.c_void_p * len(words))(*words)
