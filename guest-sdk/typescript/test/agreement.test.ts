/** The fake answers reads as the API server does. The end-to-end suite `agreement` holds the table to a real one. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { controller, kind, type Desired, type Query } from "../src/index.js";
import { Fake } from "../src/testing.js";

const path = new URL("../../../tests/e2e/tests/agreement/reads.json", import.meta.url);
const { objects, cases } = JSON.parse(readFileSync(path, "utf8")) as {
  objects: Desired[];
  cases: { case: string; query: Query & { kind: string }; found: string[] | null }[];
};

for (const { case: name, query, found } of cases) {
  test(`the fake reads as the API server does: ${name}`, () => {
    const read = { ...kind("v1", query.kind), anyNamespace: true };
    const only = controller({
      name: "test",
      parent: kind("v1", "Service"),
      reads: [read],
      reconcile: (_, context) => ({
        status: context.read(read, query).map(({ metadata }) => `${metadata.namespace ?? ""}/${metadata.name}`),
      }),
    });
    const plugin = { name: "test", version: "1", controllers: [only] };
    const output = new Fake({ objects }).run(plugin, "test", { metadata: { name: "a", namespace: "here" } });
    assert.deepEqual(output.status ?? output.reason, found ?? "InvalidQuery");
  });
}
