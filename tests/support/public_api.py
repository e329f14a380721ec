"""Everything that users may depend on, one line each. `make docs` adds the new lines to the snapshot."""

import ast
import dataclasses
import inspect
import json
import operator
import re
from pathlib import Path

import numpy as np
import typer.testing

import pirx
from pirx.cli import app
from pirx.inspector import record
from pirx.inspector.values import Stats
from pirx.ir import Builder, ListType

SNAPSHOT = Path(__file__).parents[1] / "compat" / "api.txt"
STATE = "state_dict set_state_dict"
REPORT = "to_json to_html"


def _halve(x):
    while x.max() > 1:
        x = x / 2
    return x


def members():
    """For each kind of object that users are given: an example, and the members that docs/api.md lists."""
    program = pirx.trace(_halve, pirx.Spec([2]))
    loop, value, legacy = program.global_block().ops[-1], program.inputs[0], pirx.legacy.from_pir(program)
    layer, ones = pirx.nn.Linear(1, 1), np.float32([4, 4])
    with pirx.static.program_guard(pirx.static.Program()):
        built = pirx.static.data("x", [2])
    return {
        "Program": (
            program,
            f"inputs outputs parameters metadata trainable global_block walk verify clone structurally_equal {STATE}",
        ),
        "Block": (program.global_block(), "args ops walk"),
        "Region": (loop.regions[0], "block"),
        "Operation": (loop, "name operands results attrs regions location is_foreign blocks operand_source result"),
        "Value": (value, "name type uses op produced_by stop_gradient"),
        "Use": (value.uses[0], "op position"),
        "Location": (loop.location, "file line"),
        "TensorType": (value.type, "dtype rank shape"),
        "ListType": (ListType(ones.dtype, 1), "dtype rank"),
        "Builder": (Builder(), "emit constant"),
        "Spec": (pirx.Spec([2]), "shape dtype name"),
        "Session": (pirx.Session(program, "numpy"), f"run backend reset_state {STATE}"),
        "Jitted": (pirx.jit(_halve), "program explain"),
        "Explanation": (pirx.jit(_halve).explain(), f"is_compiled {REPORT}"),
        "CheckReport": (pirx.check(_halve, program, [ones], backend="numpy"), "compared rejected unreached"),
        "RunRecord": (
            pirx.debug(program, ones),
            f"status result error stopped ended_at branches never_entered loops first_nonfinite watched {REPORT}"
            " at profile",
        ),
        "Snapshot": (pirx.debug(program, ones).at(0), f"loops values branches inner_loops {REPORT}"),
        "Overview": (pirx.inspector.describe(program), REPORT),
        "DiffReport": (pirx.inspector.compare(program, program), f"is_equal {REPORT}"),
        "Layer": (pirx.nn.Layer(), f"forward parameters named_parameters train eval inference training {STATE}"),
        "Optimizer": (pirx.nn.Adam(layer), f"step learning_rate weight_decay {STATE}"),
        "Executor": (pirx.static.Executor(), "run"),
        "StaticValue": (built, "name value stop_gradient"),
        "LegacyProgram": (
            legacy,
            f"inputs outputs parameters blocks block global_block create_block create_input {STATE}",
        ),
        "LegacyBlock": (legacy.global_block(), "idx parent_idx vars ops var create_var append_op"),
        "LegacyOp": (legacy.global_block().ops[0], "type inputs outputs attrs"),
        "LegacyVariable": (legacy.global_block().var("x"), "name shape stop_gradient"),
    }


def _lines(name, item):
    if isinstance(item, type) and issubclass(item, BaseException):
        return [f"{name} inherits {base.__name__}" for base in item.__bases__]
    if not callable(item) or item is pirx.RunRecord:  # users are given one, and never make one
        return [name]
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(item).parameters.values()]
    return [f"{name}{inspect.Signature(parameters)}"]


def _python(module):
    for name in module.__all__:
        item = getattr(module, name)
        yield from _lines(f"{module.__name__}.{name}", item)
        if inspect.ismodule(item):
            yield from _python(item)


def _objects():
    for kind, (example, names) in members().items():
        for name in names.split():
            yield from _lines(f"{kind}.{name}", getattr(example, name))
    for cls in (Stats, *filter(dataclasses.is_dataclass, vars(record).values())):
        if cls is not record.RunRecord:
            yield from (f"{cls.__name__}.{field.name}" for field in dataclasses.fields(cls))


def _commands(command, prefix):
    yield prefix
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    yield from (f"{prefix}: argument {position} is {a.name}" for position, a in enumerate(arguments, 1))
    for option in (parameter for parameter in command.params if parameter not in arguments):
        yield from (f"{prefix} {spelling}{' VALUE' * (not option.is_flag)}" for spelling in option.opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{prefix} {name}")


def _keys(data, prefix):
    """Those at the top and in lists. Any other object may be keyed by the program's own names."""
    for item in data if isinstance(data, list) else [data]:
        for key, inner in item.items() if isinstance(item, dict) else ():
            yield f"{prefix}.{key}"
            yield from _keys(inner, f"{prefix}.{key}") if isinstance(inner, list) else ()


def _json_output():
    first, second = (str(SNAPSHOT.parent / "v1" / name / "model.json") for name in ("loops", "weights"))
    for command, *arguments in (
        ("inspect", first),
        ("inspect", second),
        ("verify", first),
        ("debug", first, "--input=x=[9,-2]"),
        ("diff", first, second, "--input=x=[9,-2]"),
        ("run", first, "--input=x=[9,-2]", "--backend=numpy"),
        ("flags",),
        ("cache",),
    ):
        printed = typer.testing.CliRunner().invoke(app, [command, *arguments, "--json"], catch_exceptions=False).stdout
        yield from _keys(json.loads(printed), f"JSON of {command}: ")


def _device():
    sources = Path(pirx.__file__).parent / "deploy" / "sources"
    for name in ("pirx.h", "pirx_MODEL.h"):
        code = " ".join(re.sub(r"(?s)/\*.*?\*/|#[^\n]*", " ", (sources / name).read_text()).split())
        yield from (f"C: {found}" for found in re.findall(r"typedef \w+ \{.*?\} \w+|\w[\w *]*pirx_\w+\(.*?\)", code))


def surface():
    return sorted(
        {
            *_python(pirx),
            *_objects(),
            *_commands(typer.main.get_command(app), "$ pirx"),
            *(f"flag {name}" for name in pirx.flags.get_flags()),
            *_json_output(),
            *_device(),
        }
    )


def _parameters(line):
    given = ast.parse(f"def f{line[line.index('(') :]}: ...").body[0].args
    positional = [None] * len(given.posonlyargs) + [argument.arg for argument in given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + list(map(ast.unparse, given.defaults))
    named = {a.arg: d and ast.unparse(d) for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True)}
    return list(zip(positional, defaults, strict=True)), named, bool(given.vararg), bool(given.kwarg)


def accepts_calls_of(new, old):
    """Whether the function of the line `new` only adds optional parameters to that of `old`."""
    if new.partition("(")[:2] != old.partition("(")[:2] or not re.match(r"[\w.]+\(", old):
        return False
    (positional, named, *variadic), (old_positional, old_named, *was_variadic) = _parameters(new), _parameters(old)
    added = [default for _, default in positional[len(old_positional) :]]
    if added and was_variadic[0]:
        return False
    added += [default for name, default in named.items() if name not in old_named]
    keeps = positional[: len(old_positional)] == old_positional and named.items() >= old_named.items()
    return keeps and None not in added and all(map(operator.ge, variadic, was_variadic))


def pinned():
    return SNAPSHOT.read_text(encoding="utf-8").splitlines()


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join(sorted({*pinned(), *surface()})) + "\n", encoding="utf-8")
