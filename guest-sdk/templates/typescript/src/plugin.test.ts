import assert from "node:assert/strict";
import { test } from "node:test";
import { Fake } from "windlass-sdk/testing";
import plugin from "./plugin.js";

test("greets by name", () => {
  const output = new Fake().run(plugin, "greeting", { metadata: { name: "hello" }, spec: { name: "world" } });
  assert.deepEqual(
    output.children?.map((child) => child.object),
    [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "hello" }, data: { message: "Hello, world!" } }],
  );
});
