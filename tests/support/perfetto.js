// Opens a trace (plain or gzip) in Perfetto's trace processor, built as WebAssembly, and runs SQL on it.
//
//   node perfetto.js WEB_DIST_VERSION_DIR TRACE SQL...
//
// Prints one JSON array holding, for each query, its rows as lists. A parse or SQL error exits with status 1.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

// Method and field numbers of Perfetto's trace_processor.proto.
const METHOD = { append: 1, finalize: 2, query: 3 };
const STREAM = { message: 1 };
const RPC = { method: 2, invalid: 4, fatal: 5, data: 101, query: 103, appended: 201, result: 203, finalized: 212 };
const APPENDED = { error: 2 };
const FINALIZED = { error: 1 };
const QUERY = { sql: 1 };
const RESULT = { column: 1, error: 2, batch: 3 };
const BATCH = { types: 1, integers: 2, floats: 3, strings: 5 };
const CELL = { null: 1, integer: 2, float: 3, string: 4 };

const PIECE_BYTES = 1 << 20;

function varint(n) {
  return n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)];
}

function bytesField(number, bytes) {
  return Buffer.concat([Buffer.from([...varint(number * 8 + 2), ...varint(bytes.length)]), bytes]);
}

class Reader {
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  take(count) {
    return this.bytes.subarray(this.at, (this.at += count));
  }

  varint() {
    let value = 0n;
    for (let shift = 0n; ; shift += 7n) {
      const byte = this.bytes.readUInt8(this.at++);
      value |= BigInt(byte & 127) << shift;
      if (byte < 128) return BigInt.asIntN(64, value);
    }
  }
}

// Every value of one field in a protobuf message.
function fields(message, number) {
  const values = [];
  for (const reader = new Reader(message); reader.at < message.length; ) {
    const tag = Number(reader.varint());
    if (tag % 8 !== 0 && tag % 8 !== 2) throw new Error(`unexpected protobuf wire type ${tag % 8}`);
    const value = tag % 8 === 0 ? reader.varint() : reader.take(Number(reader.varint()));
    if (tag >>> 3 === number) values.push(value);
  }
  return values;
}

function throwIfSet(message, number, what) {
  const text = fields(message, number).join("");
  if (text) throw new Error(`${what}: ${text}`);
}

// Returns a function that sends one request and returns its replies.
async function startEngine(folder) {
  // The bundle is written for a web worker, so it gets just enough of one.
  const worker = {
    WorkerGlobalScope: class {},
    XMLHttpRequest: class {
      open(_method, name) {
        this.response = fs.readFileSync(path.join(folder, name));
      }
      send() {}
    },
    location: { href: "" },
    console: new console.Console(process.stderr),
    crypto: require("node:crypto").webcrypto,
    performance,
    TextDecoder,
    Uint8Array,
  };
  worker.self = worker;
  vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);
  await new Promise(setImmediate); // The bundle finishes starting in a promise callback.

  const received = [];
  const port = { postMessage: (bytes) => received.push(bytes) };
  worker.onmessage({ data: port });

  return (method, args = Buffer.alloc(0)) => {
    const request = Buffer.concat([Buffer.from([RPC.method * 8, method]), args]);
    port.onmessage({ data: bytesField(STREAM.message, request) });
    // The engine has answered in full by now, in fragments that need not end where messages do.
    const replies = fields(Buffer.concat(received.splice(0)), STREAM.message);
    if (replies.length === 0) throw new Error("the trace processor did not reply");
    for (const reply of replies) {
      throwIfSet(reply, RPC.fatal, "the trace processor failed");
      throwIfSet(reply, RPC.invalid, "the trace processor does not know method");
    }
    return replies;
  };
}

async function load(call, trace) {
  for await (const piece of fs.createReadStream(trace, { highWaterMark: PIECE_BYTES })) {
    const [reply] = call(METHOD.append, bytesField(RPC.data, piece));
    for (const result of fields(reply, RPC.appended)) throwIfSet(result, APPENDED.error, trace);
  }
  const [reply] = call(METHOD.finalize);
  for (const result of fields(reply, RPC.finalized)) throwIfSet(result, FINALIZED.error, trace);
}

// Yields JSON text, because JSON.stringify cannot write 64-bit integers and would turn 1.0 into 1.
function* cells(batch) {
  const packed = (number) => Buffer.concat(fields(batch, number));
  const integers = new Reader(packed(BATCH.integers));
  const floats = new Reader(packed(BATCH.floats));
  const strings = packed(BATCH.strings).toString().split("\0").values();
  for (const type of packed(BATCH.types)) {
    if (type === CELL.null) yield "null";
    else if (type === CELL.integer) yield integers.varint().toString();
    else if (type === CELL.float) yield floats.take(8).readDoubleLE().toExponential().replace("Infinity", "1e999");
    else if (type === CELL.string) yield JSON.stringify(strings.next().value);
    else throw new Error(`cell type ${type} has no JSON form; select a blob with hex()`);
  }
}

function query(call, sql) {
  const replies = call(METHOD.query, bytesField(RPC.query, bytesField(QUERY.sql, Buffer.from(sql))));
  const results = replies.flatMap((reply) => fields(reply, RPC.result));
  for (const result of results) throwIfSet(result, RESULT.error, "SQL error");
  const width = fields(results[0], RESULT.column).length;
  const values = results.flatMap((result) => fields(result, RESULT.batch)).flatMap((batch) => [...cells(batch)]);
  const rows = [];
  for (let at = 0; at < values.length; at += width) rows.push(`[${values.slice(at, at + width)}]`);
  return `[${rows}]`;
}

async function main(folder, trace, ...queries) {
  if (!trace) throw new Error("usage: node perfetto.js WEB_DIST_VERSION_DIR TRACE SQL...");
  const call = await startEngine(folder);
  await load(call, trace);
  console.log(`[${queries.map((sql) => query(call, sql))}]`);
}

main(...process.argv.slice(2)).catch((error) => {
  console.error(error.message ?? error);
  process.exitCode = 1;
});
