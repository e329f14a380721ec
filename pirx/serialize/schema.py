"""The shape of a program file. `python -m pirx.serialize.schema` prints it as JSON Schema."""

import json
from functools import cache
from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, SkipValidation, TypeAdapter, ValidationError, with_config
from typing_extensions import TypeAliasType, TypedDict  # pydantic needs these two in place of Python 3.11's

from pirx.errors import FileFormatError, LimitError

_exact = with_config(ConfigDict(extra="forbid", strict=True))

Reference = Annotated[str, Field(description="A value that is in scope: `%name`.")]
Definition = Annotated[str, Field(description="A new value: `%name: type`, then ` grad` if it needs a gradient.")]

InlineTensor = TypedDict("InlineTensor", {"$tensor": str, "data": list[bool | int | float | str]})
StoredTensor = TypedDict("StoredTensor", {"$tensor": str, "key": str})
Attribute = TypeAliasType(
    "Attribute",
    "bool | int | float | str | list[Attribute] | InlineTensor | StoredTensor | dict[str, Attribute] | None",
)
# `pirx.serialize.attributes` checks these as it decodes them, and says more than a failed union would.
Attributes = dict[str, SkipValidation[Attribute]]


@_exact
class Region(TypedDict):
    """One block: its arguments, then its ops in order."""

    args: NotRequired[list[Definition]]
    ops: list["Op"]


Op = TypedDict(
    "Op",
    {
        "op": str,
        "in": NotRequired[list[Reference | None]],
        "out": NotRequired[list[Definition]],
        "attrs": NotRequired[Attributes],
        "loc": NotRequired[str],
        "regions": NotRequired[list[Region]],
    },
)


@_exact
class Structure(TypedDict):
    """A container of inputs or outputs. The string "*" stands for one value."""

    kind: Literal["constant", "tuple", "list", "dict", "namedtuple", "dataclass", "rows", "either", "labels"]
    label: NotRequired[str]
    keys: NotRequired[list[str | int]]
    items: NotRequired[list["Structure | Literal['*']"]]


@_exact
class Signature(TypedDict, total=False):
    """How a caller sees the flat inputs and outputs."""

    arguments: Structure
    result: Structure | Literal["*"]
    output_names: list[str]
    updates: list[int]
    state: list[int]


@_exact
class Weights(TypedDict):
    """The checksum and size of the whole safetensors file beside this one."""

    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    bytes: int


Document = TypedDict(
    "Document",
    {
        "$schema": NotRequired[str],
        "magic": Literal["pirx"],
        "pir_version": Literal[1],
        "trainable": bool,
        "inputs": list[Definition],
        "outputs": list[Reference],
        "signature": NotRequired[Signature],
        "ops": list[Op],
        "parameters": NotRequired[dict[str, SkipValidation[InlineTensor | StoredTensor]]],
        "weights": NotRequired[Weights],
        "metadata": NotRequired[Attributes],
    },
)
for _class in (InlineTensor, StoredTensor, Op, Document):
    _exact(_class)


@cache
def _adapter() -> TypeAdapter[Document]:
    return TypeAdapter(Document)


def validate(document: Any) -> None:
    """Raise `FileFormatError` at the first place where `document` leaves the schema."""
    try:
        _adapter().validate_python(document)
    except ValidationError as error:
        errors = error.errors(include_url=False, include_input=False)
        if any(found["type"] == "recursion_loop" for found in errors):
            raise LimitError("regions or containers nest too deeply") from None
        first = min(errors, key=lambda found: found["type"] != "extra_forbidden")  # a misspelt key is also missing
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        causes = {"extra_forbidden": "this key is unknown", "missing": "this key is missing"}
        raise FileFormatError(f"at {place[1:]!r:.200}: {causes.get(first['type'], first['msg'])}") from None


def json_schema() -> dict[str, Any]:
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A pirx program, pir_version 1"}
    return header | _adapter().json_schema() | header


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=2))
