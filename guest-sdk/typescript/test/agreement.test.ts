/** The fake answers reads as the host does. The end-to-end suite `agreement` holds the tables to the real thing. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { controller, kind, type Desired, type Query } from "../src/index.js";
import { Fake } from "../src/testing.js";

const table = (name: string): unknown =>
  JSON.parse(readFileSync(new URL(`../../../tests/e2e/tests/agreement/${name}`, import.meta.url), "utf8"));

const { objects, cases } = table("reads.json") as {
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

const cutting = table("fields.json") as {
  object: Desired;
  fieldSelector: string;
  always: object;
  cases: { case: string; fields: string[]; shown: object; isEmpty: boolean }[];
};

for (const { case: name, fields, shown, isEmpty } of cutting.cases) {
  test(`the fake shows the fields that the host does: ${name}`, () => {
    const read = kind("example.com/v1", "Show", { fields });
    const only = controller({
      name: "test",
      parent: kind("v1", "Service"),
      children: [{ ...read, omitEmpty: true }],
      reads: [read],
      reconcile: (_, context) => ({
        status: {
          children: context.children(read),
          read: context.read(read, { fieldSelector: cutting.fieldSelector }),
        },
      }),
    });
    const plugin = { name: "test", version: "1", controllers: [only] };
    const fake = new Fake({ children: [cutting.object], objects: [cutting.object] });
    const output = fake.run(plugin, "test", { metadata: { name: "a", namespace: "here" } });
    const expected = [{ ...cutting.always, ...shown }];
    assert.deepEqual(output.status, { children: isEmpty ? [] : expected, read: expected });
  });
}
