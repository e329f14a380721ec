"""A program compiled to a shared library, and loaded into this process."""

from __future__ import annotations

import ctypes
import functools
import importlib
import math
import os
import struct
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from pirx.errors import CompileError
from pirx.ir import ListType, Location, Program, Value
from pirx.ir.attributes import frozen
from pirx.ir.program import result_structure
from pirx.ir.structure import LEAF
from pirx.ir.types import I64, Array
from pirx.native.build.toolchain import Compiler, find_compiler, usable_cores
from pirx.native.codegen.translation import ENTRY
from pirx.native.codegen.writer import MAX_FAULT_VALUES, Site
from pirx.native.target import host_target
from pirx.progress import showing
from pirx.runtime.host_calls import CallSite, TensorKind, call_sites, numpy_loops, tensor_kinds
from pirx.runtime.plans import cached_plan, make_plan

Host = tuple[Compiler, ctypes.PyDLL]

_HOST_FILES = ("python_entry.c", "pool.c", "runtime.c")
# These two lists, and the structures below, are in the order that csrc/host/python_entry.c declares.
_PYTHON_FUNCTIONS = (
    "Py_IncRef Py_DecRef PyEval_SaveThread PyEval_RestoreThread PyErr_CheckSignals PyErr_NoMemory PyTuple_New "
    "PyTuple_SetItem PyTuple_GetItem PyBytes_AsString PyCapsule_New PyCapsule_GetPointer PyCFunction_NewEx "
    "PyObject_CallFunction PyObject_CallObject PyFloat_AsDouble PyLong_AsLongLongAndOverflow PyBool_FromLong "
    "PyDict_GetItemWithError PyObject_GetAttr PyFunction_GetCode PyErr_Occurred"
)
_NUMPY_FUNCTIONS = {"PyArray_NewFromDescr": 94, "PyArray_SetBaseObject": 282, "PyArray_Scalar": 60}


class _Model(ctypes.Structure):
    _fields_ = (
        ("program", ctypes.c_void_p),
        ("inputs", ctypes.POINTER(TensorKind)),
        ("outputs", ctypes.POINTER(TensorKind)),
        ("raise_fault", ctypes.py_object),
        ("threads", ctypes.c_int64),
        ("returns_one", ctypes.c_int64),
        ("nanoseconds", ctypes.POINTER(ctypes.c_int64)),
        ("sites", ctypes.POINTER(CallSite)),
        ("loops", ctypes.POINTER(ctypes.c_void_p)),
        ("idle", ctypes.c_void_p),
    )


def _load(path: Path) -> ctypes.PyDLL:
    try:
        return ctypes.PyDLL(str(path))
    except OSError as error:
        raise CompileError(f"the compiled code does not load: {error}") from None


def _unload(library: ctypes.PyDLL) -> None:
    close = ctypes.CDLL("kernel32").FreeLibrary if os.name == "nt" else ctypes.pythonapi.dlclose
    close(ctypes.c_void_p(library._handle))


@functools.cache
def _start_host(path: Path) -> ctypes.PyDLL:
    """Load the library that every compiled program is called through, and that holds the pool of threads."""
    host = _load(path)
    open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object, ctypes.c_char_p)
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    numpy_api = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    words = [ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value for name in _PYTHON_FUNCTIONS.split()]
    words += [numpy_api[index] for index in _NUMPY_FUNCTIONS.values()]
    words += [*map(id, (np.ndarray, float, int, bool, dict, FunctionType, NotImplemented)), object.__basicsize__]
    host.px_python_start((ctypes.c_void_p * len(words))(*words))
    host.px_python_function.restype = host.px_python_watcher.restype = ctypes.py_object
    return host


def host_compiler() -> Host:
    """Raises `CompileError` if no C compiler works."""
    compiler, path = find_compiler(host_target(), _HOST_FILES)
    return compiler, _start_host(path)


def watcher(rows: Sequence[tuple[Any, str, Any]], absent: Any) -> Callable[[], bool]:
    """A quick test that each dict's item, function's code or class's attribute is still the very value in its row.

    A key that a dict lacks counts as `absent`.
    """
    words = [0 if part is absent else id(part) for row in [*rows, [absent] * 3] for part in row]
    bound = struct.pack(f"{len(words)}P", *words), rows
    is_unchanged: Callable[[], bool] = host_compiler()[1].px_python_watcher(ctypes.py_object(bound))
    return is_unchanged


def _raise_fault(sites: Sequence[Site], site: int, values: int) -> NoReturn:
    raise sites[site].error(list((ctypes.c_int64 * MAX_FAULT_VALUES).from_address(values)))


class Executable:
    """`function` takes the input arrays exactly as the C does, and gives NotImplemented for anything else."""

    function: Callable[..., Any]

    def __init__(
        self, program: Program, host: Host, threads: int | None, profiles: bool = False, overwrites: bool = False
    ) -> None:
        compiler, self._host = host
        with showing("compiling"):
            target = compiler.target
            plan = (
                make_plan(program, target, profiles, overwrites)
                if profiles or overwrites
                else cached_plan(program, target)
            )
            translation = plan.translation
            library = _load(compiler.library(translation.files, translation.source))
        self._inputs, self._returns_list = program.inputs, plan.returns_list
        self._input_kinds = translation.inputs
        self._weights, self._profiled = translation.weights, translation.profiled
        self.has_lists = any(plan.returns_list) or any(isinstance(value.type, ListType) for value in self._inputs)
        self._nanoseconds = (ctypes.c_int64 * len(self._profiled))()
        self._model = _Model(
            ctypes.addressof(ctypes.c_char.in_dll(library, ENTRY)),
            tensor_kinds(translation.inputs),
            tensor_kinds(translation.outputs),
            functools.partial(_raise_fault, translation.sites),
            min(threads or usable_cores(), 256),
            result_structure(program) == LEAF and len(translation.outputs) == 1,
            self._nanoseconds,
            call_sites(translation.host_calls),
            numpy_loops(translation.numpy_loops),
        )
        # A run in progress keeps `self` alive through its Session. At exit, a daemon thread may still be in one.
        weakref.finalize(self, self._host.px_python_release, ctypes.byref(self._model)).atexit = False
        weakref.finalize(self._model, _unload, library).atexit = False  # each function keeps the model
        self.set_parameters({name: program.parameters[name] for name in plan.parameters})

    def set_parameters(self, parameters: Mapping[str, Array]) -> None:
        """Nothing that can change is kept: each array is packed, or copied unless it is read-only."""
        packed = self._weights.packed_parameters
        kept = {name: None if name in packed else frozen(array) for name, array in parameters.items()}
        table = self._weights.prepare({name: parameters[name] if own is None else own for name, own in kept.items()})
        addresses = [
            ctypes.addressof(self._model),
            ctypes.addressof(self._model.inputs.contents),
            *(array.__array_interface__["data"][0] for array in table),
        ]
        binding = struct.pack(f"{len(addresses)}P", *addresses), table, self._model
        self._binding, self._state = binding, (kept, table)
        self.function = self._host.px_python_function(ctypes.py_object(binding))

    def exact_function(self, classes: Sequence[type]) -> Callable[..., Any]:
        """As `function`, but it takes each input only as an object of exactly its class. `self` must outlive it."""
        inputs = tensor_kinds(self._input_kinds)
        for kind, cls in zip(inputs, classes, strict=True):
            kind.exact_type = id(cls)
        addresses, *rest = self._binding
        own = struct.pack("P", ctypes.addressof(inputs))
        binding = addresses[: len(own)] + own + addresses[2 * len(own) :], *rest, inputs, classes
        function: Callable[..., Any] = self._host.px_python_function(ctypes.py_object(binding))
        return function

    def state_dict(self) -> dict[str, Array]:
        kept, table = self._state
        return {name: self._weights.unpack(name, table) if own is None else own.copy() for name, own in kept.items()}

    @property
    def parameter_names(self) -> Iterable[str]:
        return self._state[0].keys()

    def run(self, inputs: Sequence[Any]) -> list[Any] | None:
        """The flat outputs, or None if the sizes of `inputs` do not fit."""
        tensors = [part for value, given in zip(self._inputs, inputs, strict=True) for part in _crossing(value, given)]
        results = self.function(*tensors)
        if results is NotImplemented:
            return None
        remaining = iter([results] if self._model.returns_one else results)
        return [
            _split(next(remaining), next(remaining)) if is_list else next(remaining) for is_list in self._returns_list
        ]

    def seconds_by_line(self) -> dict[Location, float]:
        """For a profiling build, the totals over all runs so far."""
        return {line: time / 1e9 for line, time in zip(self._profiled, self._nanoseconds, strict=True)}


def _crossing(value: Value, given: Any) -> list[Array]:
    if not isinstance(value.type, ListType):
        return [given]
    dtype = np.dtype(value.type.dtype.str)
    elements = np.concatenate([np.zeros(0, dtype), *(item.ravel() for item in given)]).view(dtype)
    return [elements, np.array([item.shape for item in given], I64).reshape(len(given), value.type.rank)]


def _split(elements: Array, shapes: Array) -> list[Any]:
    items, start = [], 0
    for shape in shapes.tolist():
        items.append(elements[start : (start := start + math.prod(shape))].reshape(shape)[()])
    return items
