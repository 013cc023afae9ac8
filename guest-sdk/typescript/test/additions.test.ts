import assert from "node:assert/strict";
import { test } from "node:test";
import { child, customResource, type Packed } from "../src/index.js";
import { Fake } from "../src/testing.js";
import { parent, pluginOf } from "./support.js";

test("a child has only the options that are set", () => {
  const set = { runOnce: true, duringTeardown: true, keepNulls: true, guards: ["Pod"] };
  const children = [
    {},
    child({}, { wave: 1, runOnce: false, guards: [] }),
    child({}, set),
    child({}, { rolling: { group: "members" } }),
  ];
  const output = new Fake().run(
    pluginOf(() => ({ children })),
    "test",
    parent,
  );
  const rolling = { group: "members", maxUnavailable: 1 };
  assert.deepEqual(
    output.children?.map(({ options }) => options),
    [undefined, undefined, set, { rolling }],
  );
});

test("adjusting a child keeps its other options", () => {
  const adjusted = child(child({ kind: "Secret" }, { wave: -1, guards: ["Pod"] }), { retain: true });
  assert.deepEqual(adjusted, child({ kind: "Secret" }, { wave: -1, guards: ["Pod"], retain: true }));
});

test("childHttp is in the manifest only when true", () => {
  const manifest = (childHttp: boolean) =>
    new Fake().manifest({ ...pluginOf(() => ({})), childHttp }) as { childHttp?: boolean };
  assert.deepEqual([manifest(true).childHttp, manifest(false).childHttp], [true, undefined]);
});

test("the fake answers discovery", () => {
  const pods = { apiVersion: "v1", kind: "Pod", plural: "pods", namespaced: true };
  const jobs = { apiVersion: "batch/v1", kind: "Job", plural: "jobs", namespaced: true };
  const plugin = pluginOf((_, context) => ({
    status: [
      context.serverVersion(),
      context.kinds(),
      context.kinds("v1"),
      context.serves("v1", "Pod"),
      context.serves("v1", "Job"),
    ],
  }));
  const version = (minor: number) => ({ major: 1, minor, gitVersion: `v1.${String(minor)}.0` });
  assert.deepEqual(new Fake().run(plugin, "test", parent).status, [version(34), [], [], false, false]);
  const fake = new Fake({ version: { major: 1, minor: 30 }, kinds: [pods, jobs] });
  assert.deepEqual(fake.run(plugin, "test", parent).status, [version(30), [pods, jobs], [pods], true, false]);
});

test("packed files reach a handler and the set-up", () => {
  const fake = new Fake({ packed: { "b/text": "é", a: Uint8Array.of(255), empty: "" } });
  const plugin = pluginOf((_, { packed }) => {
    assert.throws(() => packed.text("a"), /a is not UTF-8/);
    return { status: [packed.paths(), packed.bytes("a"), packed.text("empty"), packed.text("missing")] };
  });
  assert.deepEqual(fake.run(plugin, "test", parent).status, [
    ["a", "b/text", "empty"],
    Uint8Array.of(255),
    "",
    undefined,
  ]);
  const source = (_: unknown, packed: Packed) => ({ ...plugin, description: packed.text("b/text") ?? "" });
  assert.equal((fake.manifest(source) as { description: string }).description, "é");
});

test("rules become validations at every level, and make the spec required", () => {
  const rules = [{ rule: "self != 0", message: "not zero" }];
  const validations = { "x-kubernetes-validations": rules };
  const fields = <const Field>(field: Field) => ({
    rules: field,
    list: { items: field },
    map: { additionalProperties: field },
  });
  const { crd } = customResource({
    apiVersion: "a.example/v1",
    kind: "A",
    rules,
    spec: { rules, properties: fields({ rules }) },
  });
  const { spec } = JSON.parse(JSON.stringify(crd)) as { spec: { versions: { schema: unknown }[] } };
  const properties = {
    spec: { type: "object", ...validations, properties: fields(validations) },
    status: { type: "object" },
  };
  assert.deepEqual(spec.versions[0]?.schema, {
    openAPIV3Schema: { type: "object", required: ["spec"], properties, ...validations },
  });
});
