// A model exported by pirx. The .d.ts file beside this one describes the API.

// These two are in the order of pirx.h.
const CODES = ["OK", "INVALID_ARGUMENT", "INVALID_MODEL", "OUT_OF_MEMORY", "RUN_FAULT"];
const ARRAYS = {
  bool: Uint8Array, int8: Int8Array, int16: Int16Array, int32: Int32Array, int64: BigInt64Array,
  uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, uint64: BigUint64Array,
  float16: Uint16Array, float32: Float32Array, float64: Float64Array,
};
const DTYPES = Object.keys(ARRAYS);
const TENSOR_WORDS = 6; // a PirxTensor: name, dtype, rank, shape, data, bytes
const ENOSYS = 52;

export class PirxError extends Error {
  constructor(code, message, fault = "") {
    super(message);
    Object.assign(this, { name: "PirxError", code, fault });
  }
}

function refuse(message) {
  throw new PirxError("INVALID_ARGUMENT", message);
}

const bytesOf = (view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
const kindOf = (value) => Object.prototype.toString.call(value).slice("[object ".length, -1);

async function read(source) {
  if (ArrayBuffer.isView(source)) return bytesOf(source);
  if (kindOf(source) === "ArrayBuffer") return new Uint8Array(source);
  if (typeof source !== "string" && !(source instanceof URL)) refuse(`expected bytes, a URL or a path, not ${kindOf(source)}`);
  try {
    if (globalThis.process?.versions?.node && !/^(https?|data|blob):/i.test(source)) {
      const files = "node:fs/promises"; // in a variable, so that bundlers leave it alone
      const { readFile } = await import(/* webpackIgnore: true */ /* @vite-ignore */ files);
      return await readFile(/^file:/i.test(source) ? new URL(source) : source);
    }
    const response = await fetch(source);
    if (!response.ok) throw new Error(`the server answered ${response.status}`);
    return new Uint8Array(await response.arrayBuffer());
  } catch (error) {
    throw new PirxError("INVALID_MODEL", `cannot read ${source}: ${error.message}`);
  }
}

async function instantiate(code) {
  let exports;
  // The C library names some system calls. Only the clock is ever used, to seed random numbers, so it gives noise.
  const calls = {
    clock_time_get(clock, precision, address) {
      new Uint32Array(exports.memory.buffer, address >>> 0, 2).set([0, 0].map(() => Math.random() * 2 ** 32));
      return 0;
    },
  };
  const system = new Proxy(calls, { get: (known, name) => known[name] ?? (() => ENOSYS) });
  try {
    ({ exports } = (await WebAssembly.instantiate(code, { wasi_snapshot_preview1: system })).instance);
    exports._initialize();
  } catch (error) {
    throw new PirxError("INVALID_MODEL", `pirx_model.wasm is damaged, or this engine lacks SIMD: ${error.message}`);
  }
  return exports;
}

// The C API and its memory. A view of that memory lasts only until the next call, which may grow it.
class Library {
  #exports;

  constructor(exports) {
    this.#exports = exports;
    this.slate = this.allocate(4 * TENSOR_WORDS);
  }

  view(Type, address, length) {
    return new Type(this.#exports.memory.buffer, address, length);
  }

  text(address) {
    const bytes = this.view(Uint8Array, address);
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes.subarray(0, bytes.indexOf(0)));
  }

  ask(name, ...values) {
    return this.#exports[`pirx_model_${name}`](...values) >>> 0;
  }

  call(name, ...values) {
    const status = this.ask(name, ...values);
    if (status) throw new PirxError(CODES[status], this.text(this.ask("message")), this.text(this.ask("fault")));
  }

  allocate(bytes) {
    const address = bytes < 2 ** 31 && this.#exports.malloc(bytes + 1) >>> 0;
    if (!address) throw new PirxError("OUT_OF_MEMORY", `there is no memory for ${bytes} bytes`);
    return address;
  }

  withCopy(view, use) {
    const address = this.allocate(view.byteLength);
    try {
      this.view(Uint8Array, address).set(bytesOf(view));
      return use(address);
    } finally {
      this.#exports.free(address);
    }
  }

  // The PirxTensor that the function `name` fills.
  tensor(name, ...values) {
    this.call(name, ...values, this.slate);
    const [label, dtype, rank, shape, data, bytes] = this.view(Uint32Array, this.slate, TENSOR_WORDS);
    return { label, dtype: DTYPES[dtype], shape: Array.from(this.view(BigInt64Array, shape, rank), Number), data, bytes };
  }
}

class Model {
  #library;
  #session;
  #ports = {};

  constructor(library, weights) {
    this.#library = library;
    library.withCopy(weights, (address) => library.call("create", address, weights.length, 0, library.slate));
    [this.#session] = library.view(Uint32Array, library.slate, 1);
    for (const [role, property] of [["input", "inputs"], ["output", "outputs"], ["state", "state"]]) {
      const ports = Array.from({ length: library.ask(`${role}_count`) }, (_, at) => library.tensor(`describe_${role}`, at));
      this.#ports[role] = new Map(ports.map((port) => [library.text(port.label), port]));
      this[property] = Array.from(this.#ports[role], ([name, { dtype, shape }]) => ({ name, dtype, shape }));
    }
  }

  run(inputs = {}) {
    const given = this.#set("input", inputs);
    for (const name of this.#ports.input.keys()) if (!given.includes(name)) refuse(`input \`${name}\` is missing`);
    this.#library.call("run", this.#session);
    return this.#get("output");
  }

  getState() {
    return this.#get("state");
  }

  setState(state) {
    const before = this.getState();
    try {
      this.#set("state", state);
    } catch (error) {
      this.#set("state", before);
      throw error;
    }
  }

  resetState() {
    this.#library.call("reset_state", this.#session);
  }

  #get(role) {
    const library = this.#library;
    const copy = ([name, { label }]) => {
      const { dtype, shape, data, bytes } = library.tensor(`get_${role}`, this.#session, label);
      return [name, { data: library.view(ARRAYS[dtype], data, bytes / ARRAYS[dtype].BYTES_PER_ELEMENT).slice(), shape }];
    };
    return Object.fromEntries(Array.from(this.#ports[role], copy));
  }

  // Gives the names that it set.
  #set(role, tensors) {
    const library = this.#library, ports = this.#ports[role];
    if (kindOf(tensors) !== "Object") refuse(`expected an object with a { data, shape } for each ${role}, not ${kindOf(tensors)}`);
    return Object.entries(tensors).map(([name, tensor]) => {
      const { label, dtype } = ports.get(name) ?? refuse(`there is no ${role} \`${name}\`; there are: ${[...ports.keys()].join(", ")}`);
      const { data, shape } = tensor ?? {}, wanted = ARRAYS[dtype].name;
      if (!ArrayBuffer.isView(data) || kindOf(data).replace("Clamped", "") !== wanted)
        refuse(`${role} \`${name}\` is ${dtype}, so its \`data\` should be a ${wanted}, not ${kindOf(data)}`);
      if (!Array.isArray(shape) || !Array.from(shape).every(Number.isSafeInteger))
        refuse(`the \`shape\` of ${role} \`${name}\` should be an array of integers`);
      library.withCopy(BigInt64Array.from(shape, BigInt), (sizes) =>
        library.withCopy(data, (address) => {
          const words = [label, DTYPES.indexOf(dtype), shape.length, sizes, address, data.byteLength];
          library.view(Uint32Array, library.slate, TENSOR_WORDS).set(words);
          library.call(`set_${role}`, this.#session, library.slate);
        }),
      );
      return name;
    });
  }
}

export async function load({ weights, code } = {}) {
  const [exports, content] = await Promise.all([
    read(code ?? new URL("./pirx_model.wasm", import.meta.url)).then(instantiate),
    read(weights ?? new URL("./model.bin", import.meta.url)),
  ]);
  return new Model(new Library(exports), content);
}
