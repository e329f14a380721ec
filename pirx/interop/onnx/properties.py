"""What a model says about itself, such as its alphabet or sample rate. Programs keep it, and export writes it back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import onnx

from pirx.errors import ArgumentTypeError

KEY = "onnx_model"
"""In `program.metadata`. Unlike "onnx", it outlives lowering."""
_FIELDS = ("doc_string", "domain", "model_version")


def read(model: onnx.ModelProto, text: Callable[[Any], str]) -> dict[str, Any]:
    fields = {name: getattr(model, name) for name in _FIELDS}
    found: dict[str, Any] = {name: value if isinstance(value, int) else text(value) for name, value in fields.items()}
    found["metadata_props"] = {text(entry.key): text(entry.value) for entry in model.metadata_props}
    return {KEY: {name: value for name, value in found.items() if value}} if any(found.values()) else {}


def write(metadata: Mapping[str, Any], model: onnx.ModelProto) -> None:
    kept = metadata.get(KEY, {})
    try:
        model.MergeFrom(onnx.ModelProto(**{name: kept[name] for name in _FIELDS if name in kept}))
        onnx.helper.set_model_props(model, kept.get("metadata_props", {}))
    except (TypeError, ValueError, AttributeError) as error:
        raise ArgumentTypeError(f"the program's metadata {KEY!r} does not fit ONNX's fields: {error}") from None
