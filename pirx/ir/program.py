"""A whole program: one global block, its parameters, and how it is called."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pirx.errors import ArgumentTypeError
from pirx.ir import structure
from pirx.ir.core import Block, Operation, Value
from pirx.ir.rows import from_rows, to_rows
from pirx.ir.state import Skipped, fitting_state
from pirx.ir.structure import LEAF, Structure, flat_tuple
from pirx.ir.types import Array
from pirx.process_wide import gc_paused


@dataclasses.dataclass(frozen=True)
class Signature:
    """How a caller sees the flat inputs and outputs."""

    arguments: Structure | None = None
    """A dict from argument name to structure, whose leaves are the inputs. None if each input is an argument."""
    result: Structure | None = None
    """Its leaves are the first outputs. None gives the one output, or a tuple of several."""
    output_names: tuple[str, ...] = ()
    """The names that a file gave the returned outputs, if any."""
    updates: tuple[int, ...] = ()
    """The inputs that the function writes to. Their new values are the last outputs, in this order."""
    state: tuple[int, ...] = ()
    """The updated inputs that a caller does not pass. Each run takes the value that the last one left, and the first
    takes the parameter with the input's name."""

    def to_data(self) -> tuple[Any, ...]:
        """As plain data, for a pickle that later versions can read."""
        trees = (tree and structure.to_data(tree) for tree in (self.arguments, self.result))
        return *trees, self.output_names, self.updates, *filter(None, [self.state])

    @classmethod
    def from_data(cls, data: Sequence[Any]) -> Signature:
        arguments, result = (tree and structure.from_data(tree) for tree in data[:2])
        return cls(arguments, result, *data[2:])


class Program:
    """A typed SSA program. `==` is identity; `pirx.ir.first_difference` compares structure."""

    def __init__(self) -> None:
        self._block = Block()
        self._return = Operation("return")  # outside the block, so that outputs count as uses
        self.parameters: dict[str, Array] = {}
        self.signature = Signature()
        self.trainable = True
        self.metadata: dict[str, Any] = {}

    def global_block(self) -> Block:
        return self._block

    @property
    def inputs(self) -> list[Value]:
        return list(self._block.args)

    @property
    def outputs(self) -> list[Value]:
        return list(self._return.operands)

    @outputs.setter
    def outputs(self, values: Iterable[Value]) -> None:
        self._return.set_operands(values)

    def walk(self) -> Iterator[Operation]:
        """Every op, each before the ops inside it."""
        return self._block.walk()

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters, by name."""
        return {name: array.copy() for name, array in self.parameters.items()}

    def set_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> Skipped:
        """Replace the parameters. An entry that does not fit is an error, or without `strict` is skipped."""
        arrays, skipped = fitting_state(self.parameters, state, strict)
        self.parameters.update(arrays)
        return skipped

    def verify(self) -> None:
        """Raise `VerifyError` at the first rule of the IR that this program breaks."""
        from pirx.ir.verifier import verify

        verify(self)

    def structurally_equal(self, other: Program) -> bool:
        """Whether the two differ at most in value names and source locations."""
        from pirx.ir.compare import first_difference

        return first_difference(self, other) is None

    def __str__(self) -> str:
        from pirx.ir.printer import format_program

        return format_program(self)

    def __repr__(self) -> str:
        inputs = ", ".join(map(repr, self.inputs))
        return f"<pirx.Program ({inputs}), {sum(1 for _ in self.walk())} ops>"

    # These two import from higher rows, since Python and Jupyter look for them on the class.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run it as a `Session` would, keeping any state in `parameters`. In traced code, its ops are inlined."""
        from pirx.api.calling import call_program

        return call_program(self, *args, **kwargs)

    def _repr_html_(self) -> str:
        from pirx.inspector import describe

        return describe(self)._repr_html_()

    def clone(self) -> Program:
        """An independent copy."""
        other = copy.deepcopy(self)
        other.signature = self.signature
        return other

    def __copy__(self) -> Program:
        other = Program()
        other.__setstate__(self.__getstate__(as_text=False))
        other.signature = self.signature  # with the records' own classes
        return other

    def __getstate__(self, as_text: bool = True) -> dict[str, Any]:
        rows = to_rows(self._block, self.outputs, as_text)
        plain = {key: item for key, item in self.__dict__.items() if key not in ("_block", "_return")}
        return plain | {"rows": rows, "signature": self.signature.to_data()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"signature": Signature.from_data(state["signature"])}
        with gc_paused():
            self._block, outputs = from_rows(self.__dict__.pop("rows"))
        self._return = Operation("return", outputs)


def require_program(program: object) -> Program:
    if isinstance(program, Program):
        return program
    is_legacy = type(program).__name__ == "LegacyProgram"  # its class is in a higher row
    advice = "pirx.legacy.to_pir" if is_legacy else "pirx.trace on a function, or pirx.load_program on a file"
    raise ArgumentTypeError(f"expected a Program, not a {type(program).__name__}: use {advice}")


def argument_inputs(program: Program) -> list[Value]:
    """The inputs that a caller passes, which are all but the state."""
    return [value for position, value in enumerate(program.inputs) if position not in program.signature.state]


def initial_state(program: Program) -> dict[str, Array]:
    """What the first run takes for each input that is state, by name."""
    names = (program.inputs[position].name for position in program.signature.state)
    return {name: program.parameters[name] for name in names}


def drop_unread_parameters(program: Program) -> None:
    """In place. The first values of the state stay, though no op reads them. A foreign op reads one by `name` too."""
    names = (op.attrs.get("name") for op in program.walk() if not op.operands)
    kept = {*(name for name in names if isinstance(name, str)), *initial_state(program)}
    program.parameters = {name: array for name, array in program.parameters.items() if name in kept}


def result_structure(program: Program) -> Structure:
    """The structure of what a run returns."""
    if program.signature.result is not None:
        return program.signature.result
    count = len(program.outputs) - len(program.signature.updates)
    return LEAF if count == 1 else flat_tuple(count)


def empty_like(program: Program) -> Program:
    """A program with no inputs or ops, and everything else as in `program`. Parameter arrays are shared."""
    other = Program()
    other.parameters = dict(require_program(program).parameters)
    other.signature, other.trainable = program.signature, program.trainable
    other.metadata = copy.deepcopy(program.metadata)
    return other


def move_content(source: Program, destination: Program) -> None:
    """Give `destination` all of `source`, which must not be used afterwards."""
    destination.__dict__ = source.__dict__
