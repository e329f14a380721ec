"""Exports WebAssembly packages, and runs them in Node.js."""

import json

import numpy as np

import pirx
from pirx.deploy.description import interface_of
from pirx.ir.structure import flatten
from tests.support.device import sh
from tests.support.native import assert_close

_RUN = """
const model = await load(), arrays = given.arrays;
const type = (dtype) => globalThis[arrays[dtype] ?? dtype[0].toUpperCase() + dtype.slice(1) + "Array"];
const tensor = ({ name, dtype }, [hex, shape]) =>
  [name, { data: new (type(dtype))(Uint8Array.from(Buffer.from(hex, "hex")).buffer), shape }];
const run = (inputs) => model.run(Object.fromEntries(model.inputs.map((port, at) => tensor(port, inputs[at]))));
const shown = (outputs) => model.outputs.map(({ name, dtype }) =>
  [Buffer.from(outputs[name].data.buffer).toString("hex"), dtype, outputs[name].shape]);
console.log(JSON.stringify(given.runs.map(run).map(shown)));
"""
_ARRAYS = {"bool": "Uint8Array", "float16": "Uint16Array", "int64": "BigInt64Array", "uint64": "BigUint64Array"}


class WebPackage:
    def __init__(self, program, folder):
        self.program, self.folder = program, folder
        pirx.export(program, file_name=folder, file_format="LITE", target="wasm32")

    def script(self, text, given=None):
        """What a module prints that has `load`, `PirxError`, `assert` and `given`."""
        (self.folder / "use.mjs").write_text(
            f"""import assert from "node:assert/strict";
            import {{ readFileSync }} from "node:fs";
            import {{ load, PirxError }} from {json.dumps(f"./{self.folder.name}.js")};
            const given = JSON.parse(readFileSync(0));
            {text}"""
        )
        return sh("node", self.folder / "use.mjs", cwd=self.folder.parent, input=json.dumps(given))

    def runs(self, *argument_sets):
        """The flat outputs of each run, all in one session."""
        assert all(len(arrays) == len(interface_of(self.program).inputs) for arrays in argument_sets)
        runs = [[(array.tobytes().hex(), array.shape) for array in arrays] for arrays in argument_sets]
        return [
            [np.frombuffer(bytes.fromhex(data), dtype).reshape(shape)[()] for data, dtype, shape in outputs]
            for outputs in json.loads(self.script(_RUN, {"runs": runs, "arrays": _ARRAYS}))
        ]

    def assert_agrees(self, *argument_sets):
        reference = pirx.Session(self.program, "numpy")
        for arguments, outputs in zip(argument_sets, self.runs(*argument_sets), strict=True):
            assert_close(outputs, flatten(reference.run(*arguments))[1])
