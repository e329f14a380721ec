"""The fields of Paddle 2's `ProgramDesc` that pirx reads."""

from __future__ import annotations

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory  # type: ignore[import-untyped]

#: For each message, `name:number:type` of each field. A star marks a repeated one.
_MESSAGES = {
    "Program": "blocks:1:Block* version:4:Version",
    "Version": "number:1:int64",
    "Block": "parent:2:int32 variables:3:Variable* ops:4:Op*",
    "Variable": "name:1:bytes type:2:VariableType persistable:3:bool stop_gradient:6:bool",
    "VariableType": "kind:1:int32 dense:3:Dense",
    "Dense": "tensor:1:Tensor lod_level:2:int32",
    "Tensor": "dtype:1:int32 shape:2:int64*",
    "Op": "inputs:1:Slot* outputs:2:Slot* type:3:bytes attributes:4:Attribute*",
    "Slot": "name:1:bytes variables:2:bytes*",
    "Attribute": "name:1:bytes kind:2:int32 int:3:int32 float:4:float string:5:bytes ints:6:int32* floats:7:float* "
    "strings:8:bytes* bool:10:bool bools:11:bool* block:12:int32 long:13:int64 blocks:14:int32* longs:15:int64* "
    "doubles:16:double* variable:17:bytes variables:18:bytes* double:19:double scalar:20:Scalar scalars:21:Scalar*",
    "Scalar": "kind:1:int32 bool:2:bool long:3:int64 double:4:double",
}
#: The field that holds the value, for each `kind` of an attribute and of a scalar.
ATTRIBUTE_FIELDS = dict(
    enumerate(
        [
            "int",
            "float",
            "string",
            "ints",
            "floats",
            "strings",
            "bool",
            "bools",
            "block",
            "long",
            "blocks",
            "longs",
            "doubles",
            "variable",
            "variables",
            "double",
            "scalar",
            "scalars",
        ]
    )
)
SCALAR_FIELDS = {1: "bool", 2: "long", 3: "double"}
DENSE_TENSOR, TENSOR_ARRAY = 7, 13


@functools.cache
def program_class() -> Any:
    file, field = descriptor_pb2.FileDescriptorProto(name="pdmodel.proto"), descriptor_pb2.FieldDescriptorProto
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for name, number, spelt in (text.split(":") for text in fields.split()):
            kind, label = spelt.removesuffix("*"), field.LABEL_REPEATED if spelt[-1] == "*" else field.LABEL_OPTIONAL
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": getattr(field, f"TYPE_{kind.upper()}")}
            described.field.add(name=name, number=int(number), label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Program"))
