import assert from "node:assert/strict";
import { test } from "node:test";
import { Waiting } from "../src/index.js";
import { Fake } from "../src/testing.js";
import { parent, pluginOf } from "./support.js";

test("runAsync awaits the handler of any phase, and takes a plain one too", async () => {
  const says = (by: string) => async () => ({ status: { by: await Promise.resolve(by) } });
  const on = { detached: says("on"), uninstalling: () => ({ status: { by: "plain" } }) };
  const plugin = pluginOf(says("reconcile"), { finalize: says("finalize"), on });
  const phases = ["active", "deleting", "detached", "uninstalling"] as const;
  const outputs = await Promise.all(phases.map((phase) => new Fake({ phase }).runAsync(plugin, "test", parent)));
  assert.deepEqual(
    outputs.map(({ status }) => status),
    ["reconcile", "finalize", "on", "plain"].map((by) => ({ by })),
  );
});

test("a rejection is treated like an exception", async () => {
  const output = await new Fake().runAsync(
    pluginOf(() => Promise.reject(new Waiting("Soon", ""))),
    "test",
    parent,
  );
  assert.deepEqual([output.outcome, output.reason], ["waiting", "Soon"]);
});

test("the fake gives up on a promise that never settles", async (t) => {
  t.mock.method(console, "error", () => undefined);
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const output = new Fake().runAsync(
    pluginOf(() => new Promise(() => undefined)),
    "test",
    parent,
  );
  t.mock.timers.tick(2000);
  assert.match((await output).message, /never settles/);
});

test("a missing await is named", (t) => {
  t.mock.method(console, "error", () => undefined);
  assert.match(
    new Fake().run(
      pluginOf(() => Promise.reject(new Error())),
      "test",
      parent,
    ).message,
    /runAsync/,
  );
  assert.match(
    new Fake().run(
      pluginOf(() => ({ status: Promise.resolve({}) })),
      "test",
      parent,
    ).message,
    /await it/,
  );
});
