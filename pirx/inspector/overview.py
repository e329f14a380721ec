"""What `pirx inspect` reports: a summary, findings, and a listing that may be cut to one value's causes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from pirx.inspector.analysis import Dataflow, is_terminator
from pirx.inspector.listing import Listing, annotate, as_written
from pirx.inspector.sources import Sources
from pirx.inspector.text import paint, place, plural, printable, table
from pirx.inspector.view import View
from pirx.ir import Block, Program, TensorType, Value
from pirx.ir.printer import format_attribute
from pirx.ir.types import type_of
from pirx.serialize.versions import KNOWN_VERSIONS

_LISTED = 12


def _depth(block: Block) -> int:
    return max((1 + _depth(region.block) for op in block.ops for region in op.regions), default=0)


def format_name(program: Program) -> str:
    """Importers keep a foreign file's header in the metadata."""
    paddle, onnx = (program.metadata.get(key) for key in ("paddle", "onnx"))
    if isinstance(paddle, dict):
        return printable(f"Paddle PIR, version {paddle.get('version')}")
    if isinstance(onnx, dict):
        return printable(f"ONNX, opsets {format_attribute(onnx.get('opsets'))}")
    return f"pirx, pir_version {max(KNOWN_VERSIONS)}"


def _some(items: list[str]) -> str:
    rest = f", and {len(items) - _LISTED:,} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + rest


def describe(program: Program, why: str | None = None) -> Overview:
    """What `pirx inspect` shows. `why` names a value, and cuts the listing to what that depends on."""
    return Overview(as_written(program), why)


class Overview(View):
    def __init__(
        self, program: Program, why: str | None = None, sources: Sources | None = None, in_full: bool = False
    ) -> None:
        self.program, self.listing, self.sources = program, Listing(program, in_full), sources or Sources(program)
        flow = Dataflow(program)
        self.why = None if why is None else self.listing.find(why)
        self.kept = None if self.why is None else flow.needed_by([self.why])
        self.findings = [finding for finding in flow.findings() if self.kept is None or finding.op in self.kept]
        self.counts = Counter(op.name for op in flow.ops)
        self.rows = self.listing.rows(self.kept)
        notes = defaultdict(list)
        for finding in self.findings:
            notes[finding.op].append(("tag", "dead") if finding.kind == "dead" else ("warning", finding.message))
        annotate(self.rows, dict(notes.items()))

    def _typed(self, value: Value) -> dict[str, str]:
        return {"name": self.listing.spelt[value], "type": self.listing.type_text(value)}

    def _parameters(self) -> str:
        arrays = self.program.parameters
        types = list(map(type_of, arrays.values()))
        detail = f" ({_some([f'{printable(name)}: {type_of(array)}' for name, array in arrays.items()])})"
        if not arrays:  # a Paddle program opens without its weights
            declared = (v.type for op in self.program.walk() if op.name == "builtin.parameter" for v in op.results)
            types = [type_ for type_ in declared if isinstance(type_, TensorType)]
            detail = ", but the weights are not at hand"
        size = sum(type_.size * type_.dtype.itemsize for type_ in types if isinstance(type_.size, int))
        return f"{plural(len(types), 'tensor')}, {plural(size, 'byte')}{detail}" if types else "none"

    def facts(self) -> list[tuple[str, str]]:
        """The summary, as labels and text."""
        program, spelt, typed = self.program, self.listing.spelt, self.listing.type_text
        kinds = _some([f"{printable(name)} {count:,}" for name, count in self.counts.most_common()])
        facts = [
            ("format", format_name(program) + ("" if program.trainable else ", not trainable")),
            ("inputs", ", ".join(f"{spelt[value]}: {value.type}" for value in program.inputs) or "none"),
            ("outputs", ", ".join(f"{spelt[value]}: {typed(value)}" for value in program.outputs) or "none"),
            ("parameters", self._parameters()),
            ("ops", f"{self.counts.total():,} ({kinds})" if kinds else "none"),
            ("nesting depth", str(_depth(program.global_block()))),
        ]
        following = dict(zip(reversed(program.signature.updates), reversed(program.outputs), strict=False))
        if state := [f"{spelt[program.inputs[at]]} becomes {spelt[following[at]]}" for at in program.signature.state]:
            facts.insert(3, ("state", ", ".join(state)))
        if self.why is not None:
            count = sum(row.block is None and row.op is not None and not is_terminator(row.op) for row in self.rows)
            facts.append(("why", f"{spelt[self.why]} depends on the {plural(count, 'op')} below"))
        return facts

    def lines(self, colour: bool = False) -> Iterator[str]:
        yield from table([(paint(label, "heading", colour), text) for label, text in self.facts()], "")
        yield from (paint(text, "warning", colour) for text in self.sources.objections())
        yield ""
        yield from self.listing.lines(self.rows, self.sources, colour)
        serious = [finding for finding in self.findings if finding.kind != "dead"]
        if self.findings:
            yield ""
        for finding in serious:
            yield paint(f"{place(finding.op) or finding.op.name}: {finding.message}", "warning", colour)
        if dead := len(self.findings) - len(serious):
            yield paint(
                f"{plural(dead, 'dead op')}, marked [dead] above: no output depends on {'it' if dead == 1 else 'them'}",
                "warning",
                colour,
            )

    def to_html(self, title: str = "") -> str:
        from pirx.inspector.page import overview_page

        return overview_page(self, title)

    def to_json(self) -> dict[str, Any]:
        """`ops` is flat, in the order of the listing. Each op names its `parent` and region by index."""
        program, spelt = self.program, self.listing.spelt
        ops: list[dict[str, Any]] = []
        indices: dict[object, int] = {}
        for row in self.rows:
            if (op := row.op) is None:
                continue
            if row.block is not None:
                carries, captures = list(map(self._typed, row.defines)), [spelt[value] for value in row.uses]
                ops[indices[op]]["regions"].append({"carries": carries, "captures": captures})
                continue
            holder, indices[op] = op.parent.parent_op if op.parent else None, len(ops)
            ops.append(
                {
                    "op": op.name,
                    "operands": [spelt[value] for value in op.operands],
                    "results": list(map(self._typed, op.results)),
                    "attrs": {key: format_attribute(value) for key, value in op.attrs.items()},
                    "location": str(op.location),
                    "source": self.sources.line(op.location),
                    "parent": indices.get(holder),
                    "region": holder.blocks().index(op.parent) if holder and op.parent else None,
                    "regions": [],
                }
            )
        arrays = program.parameters
        return {
            "format": format_name(program),
            "trainable": program.trainable,
            "inputs": list(map(self._typed, program.inputs)),
            "outputs": list(map(self._typed, program.outputs)),
            "parameters": [{"name": n, "type": str(type_of(a)), "bytes": a.nbytes} for n, a in arrays.items()],
            "parameter_bytes": sum(array.nbytes for array in arrays.values()),
            "op_counts": dict(self.counts.most_common()),
            "nesting_depth": _depth(program.global_block()),
            "findings": [
                {"kind": kind, "op": indices[op], "location": str(op.location), "message": message}
                for kind, op, message in self.findings
            ],
            "notes": self.sources.objections(),
            "ops": ops,
        }
