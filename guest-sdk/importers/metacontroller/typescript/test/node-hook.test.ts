// The ways in which a JavaScript hook serves.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { load } from "../src/node-hook.js";

/** The first file is the hook, and the others are routes. */
function loaded(files: Record<string, string>) {
  const folder = mkdtempSync(join(tmpdir(), "hook-"));
  try {
    for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
    const paths = Object.keys(files).map((name) => join(folder, name));
    const bundler = fileURLToPath(new URL("../bundle-hook.mjs", import.meta.url));
    const send = load(execFileSync(process.execPath, [bundler, ...paths], { encoding: "utf8", stdio: "pipe" }));
    return async (path: string) => (await send({ url: "", path, version: "v1", strict: false }, '{"n":"é"}')).json();
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const hooks = {
  "an async function":
    "module.exports = async (c) => { sloppy = await c.request.body; return { status: 200, body: sloppy }; }",
  "a callback": "module.exports = (c, done) => done(200, JSON.stringify(c.request.body))",
  "one that waits": `module.exports = (c) => new Promise((resolve, reject) => {
      const limit = setTimeout(reject, 9e6, new Error("too late"));
      setTimeout(() => { clearTimeout(limit); resolve({ status: 200, body: c.request.body }); }, 6e6);
    });`,
  "a default export": "export default (c) => ({ status: 200, body: c.request.body })",
  "a server with events": `const { URL } = require("url"); process.on("SIGTERM", () => {});
    const server = require("http").createServer((request, response) => {
      let body = "";
      request.on("data", (chunk) => (body += chunk)).on("end", () => response.writeHead(200).end(body));
    });
    if (require.main === module) server.listen(80);`,
  "a server that iterates": `import http from "node:http";
    http.createServer(async (request, response) => {
      for await (const chunk of request) response.write(chunk);
      response.end();
    }).listen(80);`,
};

for (const [name, text] of Object.entries(hooks)) {
  test(`a hook may be ${name}`, async () => {
    assert.deepEqual(await loaded({ "sync.js": text })("/sync"), { n: "é" });
  });
}

test("a path is served by the file of its name", async () => {
  const saying = (word: string) => `module.exports = async () => ({ status: 200, body: ["${word}"] })`;
  const ask = loaded({ "sync.js": saying("sync"), "finalize.js": saying("finalize") });
  assert.deepEqual([await ask("/finalize"), await ask("/")], [["finalize"], ["sync"]]);
});

test("what a server's listener throws fails the call", async () => {
  const text = `require("http").createServer((r) => r.on("data", () => { throw new Error("boom"); })).listen(80)`;
  await assert.rejects(loaded({ "sync.js": text })("/"), /boom/);
});

test("a hook that cannot run is refused with the cause", () => {
  assert.throws(() => loaded({ "sync.js": "module.exports = () => require('fs')" }), /lacks Node.js's module fs/);
  assert.throws(() => loaded({ "sync.js": "const a = 1" }), /neither exports a function/);
});
