"""Replaces calls of NumPy and SciPy by their portable forms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pirx.errors import PirxError, UnsupportedError
from pirx.ir import Operation, Program, Value
from pirx.ir.types import is_complex
from pirx.ops.basic import cast
from pirx.ops.call_forms import leaves_of, parse_arguments, parse_results
from pirx.ops.call_samples import example_of
from pirx.ops.control import branch, unwrap
from pirx.ops.library import PORTABLE, WITH_GRADIENT, Portable, tentatively
from pirx.ops.tensor import Tensor, as_tensor
from pirx.passes.complex_pairs import split_complex
from pirx.passes.rebuild import Rebuilder

Forms = Mapping[str, Portable]


def calls_python(op: Operation) -> bool:
    return op.name in ("call", "callback")


def describe_call(op: Operation) -> str:
    function = f"`{op.attrs['function']}`" if op.name == "call" else f"`pirx.callback` of `{op.attrs['function']}`"
    return f"{op.location}: {function}" if op.location else function


class _Expander(Rebuilder):
    def __init__(self, source: Program, forms: Forms, only_if_quicker: bool) -> None:
        super().__init__(source)
        self.forms, self.only_if_quicker = forms, only_if_quicker

    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        portable = self.forms.get(op.attrs["function"]) if op.name == "call" else None
        has_complex = any(is_complex(value.type) for value in (*op.operands, *op.results))
        if portable is None or (has_complex and not portable.takes_complex):
            return self.copy(op, operands)
        args, kwargs = parse_arguments(op.attrs["arguments"]).filled(operands, _as_argument)

        def expanded() -> list[Tensor]:
            return [as_tensor(leaf) for leaf in leaves_of(portable.function(*args, **kwargs))]

        try:
            kinds = [(leaf.dtype, leaf.ndim) for leaf in tentatively(expanded)]
            is_quicker = self.only_if_quicker and portable.is_quicker and portable.is_quicker(*args, **kwargs)
        except (PirxError, TypeError, IndexError):  # these arguments are why it is a call
            return self.copy(op, operands)
        if kinds != parse_results(op.attrs["results"]):
            return self.copy(op, operands)
        if not self.only_if_quicker:
            return [leaf.value for leaf in expanded()]
        block = self.builder.scope.block
        count = len(block.ops)  # the call comes first, so that the results keep its layout
        results = branch(~cast(is_quicker, bool), lambda: self.copy(op, operands), expanded)
        for made in block.ops[count:] if op.attrs["function"].startswith("numpy.linalg.") else ():
            _fault_as_linalg(made)
        return list(map(unwrap, results))


def _fault_as_linalg(op: Operation) -> None:
    """A composite's checks raise what every reader of a file knows, but here they must match the call beside them."""
    for check in op.walk():
        if check.name == "check" and check.attrs["error"] == "ValueError":
            check.attrs = check.attrs | {"error": "LinAlgError"}


def _as_argument(operand: Value, is_number: bool) -> Any:
    constant = operand.produced_by("constant")
    return Tensor(operand if constant is None else constant.attrs["value"], is_number)


def _expanded(program: Program, forms: Forms, only_if_quicker: bool = False) -> Program:
    """`program` itself, if there is nothing to do."""
    has_any = any(op.name == "call" and op.attrs["function"] in forms for op in program.walk())
    return _Expander(program, forms, only_if_quicker).run() if has_any else program


def _shortcuts() -> Forms:
    return {name: form for name, form in PORTABLE.items() if form.is_quicker}


def without_shortcuts(program: Program) -> Program:
    """`program` without the calls that `jit` makes only for speed."""
    return _expanded(program, _shortcuts())


class _Snapshotter(Rebuilder):
    def rewrite(self, op: Operation, operands: Sequence[Value]) -> Sequence[Value]:
        results = self.copy(op, operands)
        known: dict[Value, Any] = {}
        if op.name != "call" or not results or example_of(Tensor(results[0]), known) is None:
            return results
        arrays, made = [known[result] for result in results], results[0].op
        assert made is not None
        made.erase()
        return [self.builder.constant(array) for array in arrays]


def as_snapshot(program: Program) -> Program:
    """What `trace` would have made of a trace under `jit`: no shortcuts, and no call on parameters alone."""
    return _Snapshotter(without_shortcuts(program)).run()


def with_small_calls_inline(program: Program) -> Program:
    """`program`, in which a call that is made only for speed is skipped at the sizes where it does not pay."""
    return _expanded(program, _shortcuts(), only_if_quicker=True)


def differentiable(program: Program) -> Program:
    """`program` with each call replaced that can be without changing its results. The others have no gradient."""
    for op in program.walk():
        if op.name == "callback":
            raise UnsupportedError(f"{describe_call(op)} has no gradient")
    return _expanded(program, PORTABLE | WITH_GRADIENT)


def without_python(program: Program, destination: str) -> Program:
    """`program` with no call left, and with complex numbers as pairs. `destination` is named in a refusal."""
    result = _expanded(program, PORTABLE)
    if left := dict.fromkeys(map(describe_call, filter(calls_python, result.walk()))):
        raise UnsupportedError("\n  ".join([f"{destination} cannot call Python, and these need it:", *left]))
    return split_complex(result)
