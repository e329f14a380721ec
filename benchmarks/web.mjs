// Times a pirx package and onnxruntime-web in turns, on one thread: node web.mjs PACKAGE.js MODEL.onnx < inputs.json
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import * as ort from "onnxruntime-web";

ort.env.wasm.numThreads = 1;
ort.env.logLevel = "error";
const [module, onnx] = process.argv.slice(2), given = JSON.parse(readFileSync(0));
const model = await (await import(pathToFileURL(module))).load();
const peer = await ort.InferenceSession.create(readFileSync(onnx), { graphOptimizationLevel: "all", logSeverityLevel: 3 });
const inputs = {}, feed = {};
model.inputs.forEach(({ name, dtype }, at) => {
  const [values, shape] = given[at], data = dtype === "int64" ? BigInt64Array.from(values, BigInt) : Float32Array.from(values);
  inputs[name] = { data, shape };
  feed[name] = new ort.Tensor(dtype, data, shape);
});

const contenders = [() => model.run(inputs), () => peer.run(feed)], times = [[], []], results = [];
for (let round = 0; round < 16; round++)
  for (const [side, run] of contenders.entries()) {
    const start = performance.now();
    results[side] = Object.values(await run())[0].data;
    if (round >= 5) times[side].push((performance.now() - start) / 1000); // the first ones run on baseline code
  }
const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
const error = largest(results[0].map((value, at) => value - results[1][at])) / largest(results[1]);
console.log(JSON.stringify([...times.map((each) => each.sort((a, b) => a - b)[each.length >> 1]), error]));
