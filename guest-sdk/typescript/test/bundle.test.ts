/** Runs bundles in a context that, like QuickJS in a call, has the language alone and runs no job by itself. */

import assert from "node:assert/strict";
import { createHash, createHmac, randomBytes } from "node:crypto";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { runInNewContext } from "node:vm";
import { bundle } from "../src/bundle/index.mjs";

interface Setting {
  top?: string;
  /** More of the plugin's fields. */
  fields?: string;
  files?: Record<string, string>;
  imports?: Record<string, object>;
}

interface Lowered {
  outcome: { tag: string; val?: { reason: string; message: string } };
  children: { object: string; options: string | null }[] | null;
  status: string | null;
}

type Exports = [
  reconciler: { reconcile(request: object): Lowered },
  webhooks: Record<"validate" | "default" | "convert", (request: string) => string>,
];

async function bundleOf(handler: string, { top = "", fields = "", files }: Setting) {
  const sdk = JSON.stringify(fileURLToPath(new URL("../src/index.ts", import.meta.url)));
  const source = `import { child, controller, kind } from ${sdk}; ${top}
    const only = controller({ name: "test", parent: kind("v1", "Pod"), reconcile: ${handler} });
    export default { name: "test", version: "1", controllers: [only], ${fields} };`;
  const project = await mkdtemp(join(tmpdir(), "windlass-"));
  try {
    for (const [path, content] of Object.entries({ ...files, "src/plugin.ts": source })) {
      await mkdir(dirname(join(project, path)), { recursive: true });
      await writeFile(join(project, path), content);
    }
    return await bundle(project);
  } finally {
    await rm(project, { recursive: true });
  }
}

async function start(handler: string, setting: Setting) {
  const { script, polyfills } = await bundleOf(handler, setting);
  const imports: Record<string, object> = {
    "wasi:random/random@0.2.12": {
      getRandomBytes: (length: bigint) => randomBytes(Number(length)),
      getRandomU64: () => 0n,
    },
    "windlass:plugin/log@1.0.0": { emit: () => undefined },
    ...setting.imports,
  };
  const require = (name: string) => imports[name] ?? {};
  // Node.js runs modules in a new context only behind a flag, so the module becomes a function.
  const body = script
    .replace(
      /^import (\w+|\{.*\}) from (".*");$/gm,
      (_, names: string, from: string) => `const ${names.replaceAll(" as ", ": ")} = require(${from});`,
    )
    .replace(/^export (const .*)/m, "$1 return [reconciler, webhooks];")
    .replace(/^export \{\s*(\w+)[^,]*,\s*(\w+)[^}]*\}/m, "return [$1, $2]");
  const started: unknown = runInNewContext(`(async () => { ${body} })()`, { require, atob, btoa });
  const [reconciler, webhooks] = (await started) as Exports;
  return { polyfills, reconciler, webhooks };
}

async function run(handler: string, setting: Setting = {}) {
  const { polyfills, reconciler } = await start(handler, setting);
  const request = { controller: "test", phase: "active", parent: "{}", config: "{}", nowMs: 0n };
  const { outcome, children, status } = reconciler.reconcile(request);
  return { polyfills, children, outcome: outcome.tag, ...outcome.val, status: JSON.parse(status ?? "null") as unknown };
}

test("a name in a string or a comment brings no polyfill", async () => {
  const { polyfills, status } = await run(`() => ({ status: ["the URL of a Buffer"] /* a Promise */ })`);
  assert.deepEqual([polyfills, status], [[], ["the URL of a Buffer"]]);
});

test("a global is found however it is reached", async () => {
  const { polyfills, status } = await run(`() => {
    const { TextEncoder } = globalThis;
    return { status: [TextEncoder, globalThis.URL, globalThis["structuredClone"]].map((found) => typeof found) };
  }`);
  assert.deepEqual(polyfills, ["encoding", "url", "structured-clone"]);
  assert.deepEqual(status, ["function", "function", "function"]);
});

test("jobs run in the usual order, and a timer with a delay never does", async () => {
  const { status } = await run(`async () => {
    const order = [];
    setTimeout(() => order.push("delayed"), 50);
    clearTimeout(setTimeout(() => order.push("cleared")));
    const timer = new Promise((resolve) => setTimeout(() => resolve(order.push("timer"))));
    queueMicrotask(() => order.push("microtask"));
    order.push("now");
    async function* values() { yield "first"; yield await Promise.any([Promise.reject(), "second"]); }
    for await (const value of values()) order.push(value);
    await Promise.all([timer]);
    return { status: order };
  }`);
  assert.deepEqual(status, ["now", "microtask", "first", "second", "timer"]);
});

test("top-level code may await", async () => {
  const top = `import "node:url"; const early = await new Promise((resolve) => setTimeout(resolve, 0, "early"));`;
  assert.deepEqual((await run(`async () => ({ status: [early, await "late"] })`, { top })).status, ["early", "late"]);
});

test("a plugin may use the names of the component's exports", async () => {
  for (const value of ["[1, 2]", "await Promise.all([1, 2])"]) {
    const top = `const [reconciler, webhooks] = ${value};`;
    assert.deepEqual((await run(`() => ({ status: [reconciler, webhooks] })`, { top })).status, [1, 2]);
  }
});

test("a handler that is rejected or stuck is a retry that says why", async () => {
  const rejected = await run(`async () => { await null; throw new Error("late"); }`);
  assert.deepEqual([rejected.outcome, rejected.message], ["retry", "Error: late"]);
  const stuck = await run(`() => new Promise((resolve) => setTimeout(resolve, 1000))`);
  assert.deepEqual([stuck.outcome, stuck.children], ["retry", null]);
  assert.match(stuck.message ?? "", /never settles/);
});

test("hashes agree with those of Node.js", async () => {
  const top = `import crypto, { createHash, createHmac } from "node:crypto";`;
  const { status } = await run(
    `async () => ({ status: [
    ...crypto.getHashes().map((name) => createHash(name).update("é").update("00ff", "hex").digest("hex")),
    createHmac("sha256", "key").update(Buffer.from("_-8", "base64url")).digest("base64url"),
    Buffer.from(await globalThis.crypto.subtle.digest("SHA-384", new TextEncoder().encode("é🙂").subarray(2))).toString("base64"),
  ] })`,
    { top },
  );
  const names = ["md5", "sha1", "sha224", "sha256", "sha384", "sha512"];
  assert.deepEqual(status, [
    ...names.map((name) => createHash(name).update("é").update("00ff", "hex").digest("hex")),
    createHmac("sha256", "key").update(Buffer.from("_-8", "base64url")).digest("base64url"),
    createHash("sha384").update("🙂").digest("base64"),
  ]);
});

test("the stand-ins for Node.js's modules work", async () => {
  const top = `import { EventEmitter } from "node:events"; import { resolve } from "path"; import { URL } from "node:url";`;
  const { status } = await run(
    `() => {
    const status = [resolve("a/../b"), new URL("../c?d=e+f", "https://A.example:443/a/b").href, process.env.HOME ?? "none"];
    new EventEmitter().on("event", (value) => status.push(value)).emit("event", structuredClone(new Map([[1, 2]])).get(1));
    return { status };
  }`,
    { top },
  );
  assert.deepEqual(status, ["/b", "https://a.example/c?d=e+f", "none", 2]);
});

test("a package's build for browsers is used only where the other needs Node.js", async () => {
  const setting = (main: string) => ({
    top: `import which from "either";`,
    files: {
      "node_modules/either/package.json": `{ "main": "main.js", "browser": "browser.js" }`,
      "node_modules/either/main.js": `${main}; module.exports = "main";`,
      "node_modules/either/browser.js": `module.exports = new TextDecoder("utf-16le").decode(new TextEncoder().encode([..."browser", ""].join("\\0")));`,
    },
  });
  const handler = `() => ({ status: [which] })`;
  assert.deepEqual((await run(handler, setting(`try { require("fs"); } catch {}`))).status, ["main"]);
  assert.deepEqual((await run(handler, setting(`require("fs")`))).status, ["browser"]);
  await assert.rejects(
    bundleOf(`() => readFileSync("a")`, { top: `import { readFileSync } from "node:fs";` }),
    /node:fs/,
  );
});

test("an installed port stands in for a module of Node.js", async () => {
  const files = { "node_modules/util/index.js": `exports.port = true;` };
  const { status } = await run(`() => ({ status: [port] })`, { top: `import { port } from "node:util";`, files });
  assert.deepEqual(status, [true]);
});

test("options reach the host as JSON, and nulls stay", async () => {
  const { children } = await run(`() => ({ children: [{}, child({ spec: { a: null } }, { keepNulls: true })] })`);
  assert.deepEqual(
    Array.from(children ?? [], ({ object, options }) => [object, options]),
    [
      ["{}", null],
      ['{"spec":{"a":null}}', '{"keepNulls":true}'],
    ],
  );
});

test("certificates are asked for as the contract says, and a refusal stalls", async () => {
  const requests: unknown[] = [];
  const data = { "tls.crt": btoa("pem") };
  function renew(request: string): string {
    if (requests.push(JSON.parse(request)) < 3) return JSON.stringify(data);
    throw Object.assign(new Error(), { payload: { reason: "Refused", message: "" } });
  }
  const imports = {
    "windlass:plugin/certificates@1.1.0": { renew },
    "windlass:plugin/cluster@1.0.0": { children: () => ['{"metadata":{"name":"tls"}}'] },
  };
  const { outcome, reason } = await run(
    `(_, context) => {
    const authority = context.authority("ca", []);
    context.certificate("tls", authority, ["a"]);
    context.certificate("short", authority, [], { days: 7 });
  }`,
    { imports },
  );
  assert.deepEqual(requests, [
    { commonName: "ca", days: 3650 },
    { commonName: "tls", days: 90, names: ["a"], issuer: data, current: {} },
    { commonName: "short", days: 7, names: [], issuer: data },
  ]);
  assert.deepEqual([outcome, reason], ["stalled", "Refused"]);
});

test("the webhooks' exports settle async functions, and fail with a problem", async () => {
  const { webhooks } = await start("() => ({})", {
    fields: `webhooks: [{
      kind: kind("a.io/v2", "A"),
      async default(object) { object.spec = await 1; },
      validate: async (_, { operation, now }) => ({ warnings: [await operation, now.toISOString()] }),
    }],
    conversions: [{
      version: kind("a.io/v1", "A"),
      hub: kind("a.io/v2", "A"),
      toHub: async ({ spec }) => ({ spec: (await spec) + 1 }),
      fromHub: async () => { throw new Error("no way back"); },
    }]`,
  });
  const ask = (name: keyof typeof webhooks, request: object) => {
    const common = { apiVersion: "a.io/v2", kind: "A", config: {}, nowMs: 1000 };
    try {
      return JSON.parse(webhooks[name](JSON.stringify({ ...common, ...request }))) as unknown;
    } catch (error) {
      return { ...(error as { payload: object }).payload };
    }
  };
  assert.deepEqual(ask("default", { object: {} }), { object: { spec: 1 }, unchanged: {} });
  assert.deepEqual(ask("validate", { object: {}, operation: "CREATE" }), {
    errors: [],
    warnings: ["CREATE", "1970-01-01T00:00:01.000Z"],
  });
  const objects = [{ spec: 1 }, { spec: 2 }];
  assert.deepEqual(
    ask("convert", { from: "a.io/v1", to: "a.io/v2", objects }),
    [2, 3].map((spec) => ({ apiVersion: "a.io/v2", metadata: {}, spec })),
  );
  assert.deepEqual(ask("convert", { from: "a.io/v2", to: "a.io/v1", objects }), {
    reason: "ReconcileFailed",
    message: "Error: no way back",
  });
  assert.deepEqual(ask("validate", { kind: "B" }), {
    reason: "NoWebhook",
    message: "the plugin has no validate for a.io/v2 B",
  });
});
