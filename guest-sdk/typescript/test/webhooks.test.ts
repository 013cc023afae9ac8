import assert from "node:assert/strict";
import { test } from "node:test";
import { controller, conversion, customResource, Int64, kind, webhook } from "../src/index.js";
import type { Findings, Plugin } from "../src/index.js";
import { Fake } from "../src/testing.js";

const [text, integer] = [{ type: "string" }, { type: "integer" }] as const;
const spec = {
  properties: { size: integer, color: text, ports: { type: "array", items: { type: "object", required: ["name"] } } },
  required: ["size"],
} as const;
const oldSpec = { properties: { size: text } };
const old = (name: string, options?: object) =>
  customResource({ apiVersion: `a.io/${name}`, kind: "Box", spec: oldSpec, ...options });
const [v1, v3] = [old("v1"), old("v3")];
const hub = customResource({ apiVersion: "a.io/v2", kind: "Box", spec });
const [maps, pods] = [kind("v1", "ConfigMap"), kind("v1", "Pod")];

const converting = (version: typeof v1) =>
  conversion({
    version,
    hub,
    toHub: ({ spec }) => ({ spec: { size: Number(spec.size) } }),
    fromHub: ({ spec }) => Promise.resolve({ spec: { size: String(spec.size) } }),
  });
const pluginOf = (parts: Partial<Plugin>): Plugin => ({ name: "test", version: "1", controllers: [], ...parts });
const fake = new Fake();
const metadata = { name: "a", namespace: "here", labels: { a: "b" }, annotations: { c: "d" } };
const box = { metadata, spec: { size: 1 } };

function manifestOf(parts: Partial<Plugin>) {
  return fake.manifest(pluginOf(parts)) as {
    crds: { spec: { names: { shortNames?: string[] }; versions: Record<string, unknown>[] } }[];
    webhooks?: object[];
    conversions?: object[];
  };
}

function versionsOf(parts: Partial<Plugin>, ...keys: string[]) {
  return manifestOf(parts).crds.map(({ spec }) => spec.versions.map((version) => keys.map((key) => version[key])));
}

test("the manifest names webhooks and hubs only if there are any", () => {
  assert.deepEqual(Object.keys(manifestOf({ webhooks: [], conversions: [] })), [
    "name",
    "version",
    "crds",
    "controllers",
  ]);
  const { webhooks, conversions } = manifestOf({
    webhooks: [webhook({ kind: pods, validate: () => ({}), onDelete: true, reads: [old("v1", { storage: true })] })],
    conversions: [converting(v1), converting(v3)],
  });
  const reads = [{ apiVersion: "a.io/v1", kind: "Box" }];
  assert.deepEqual(webhooks, [{ ...pods, validate: true, default: false, onDelete: true, reads }]);
  assert.deepEqual(conversions, [{ apiVersion: "a.io/v2", kind: "Box" }]);
});

test("versions share a CRD, and the hub is stored unless another is marked", () => {
  const controllers = [controller({ name: "box", parent: hub, reconcile: () => ({}) })];
  const stored = (parts: Partial<Plugin>) => versionsOf(parts, "name", "storage").map((crd) => crd.join(" "));
  assert.deepEqual(stored({ crds: [v1], controllers, conversions: [converting(v1)] }), ["v1,false v2,true"]);
  const conversions = [converting(old("v1", { storage: true }))];
  assert.deepEqual(stored({ controllers, conversions }), ["v2,false v1,true"]);
  assert.deepEqual(stored({ crds: [v3, v1] }), ["v3,true v1,false"]);
});

test("a version can be deprecated or no longer served, and add short names", () => {
  const crds = [old("v1", { deprecated: "old", served: false }), old("v3", { deprecated: true, shortNames: ["b"] })];
  assert.deepEqual(versionsOf({ crds }, "served", "deprecated", "deprecationWarning")[0], [
    [false, true, "old"],
    [true, true, undefined],
  ]);
  assert.deepEqual(manifestOf({ crds }).crds[0]?.spec.names.shortNames, ["b"]);
});

test("versions that do not go together are refused", () => {
  const cases: [Partial<Plugin>, RegExp][] = [
    [{ crds: [v1, old("v1")] }, /a.io\/v1 twice/],
    [{ crds: [v1, old("v3", { clusterScoped: true })] }, /same plural and scope/],
    [{ crds: [old("v1", { storage: true }), old("v3", { storage: true })] }, /more than one/],
    [{ crds: [v3], conversions: [converting(v1)] }, /no conversion for a.io\/v3/],
    [{ conversions: [converting(old("v1", { kind: "Bag" }))] }, /another version as its hub/],
  ];
  for (const [parts, message] of cases) assert.throws(() => manifestOf(parts), message);
});

test("validate sees the write, and is asked about a delete only with onDelete", async () => {
  const hook = webhook({
    kind: hub,
    validate: ({ spec }, { operation, oldObject, user, dryRun }) => ({
      errors: spec.size < (oldObject?.spec.size ?? 0) ? [{ field: "spec.size", message: "cannot shrink" }] : [],
      warnings: [[operation, user.username, dryRun].join()],
    }),
  });
  const plugin = pluginOf({ webhooks: [hook] });
  assert.deepEqual(await fake.validate(plugin, hub, box), { errors: [], warnings: ["CREATE,,false"] });
  const write = { oldObject: { spec: { size: 2 } }, user: { username: "ann" }, dryRun: true };
  assert.deepEqual(await fake.validate(plugin, hub, box, write), {
    errors: [{ field: "spec.size", message: "cannot shrink" }],
    warnings: ["UPDATE,ann,true"],
  });
  const deleting = async (onDelete: boolean) =>
    (await fake.validate(pluginOf({ webhooks: [{ ...hook, onDelete }] }), hub, box, { operation: "DELETE" })).warnings;
  assert.deepEqual([await deleting(false), await deleting(true)], [[], ["DELETE,,false"]]);
});

test("a webhook reads its own kinds and those of its kind's controllers", async () => {
  const hook = webhook({
    kind: hub,
    validate: (_, admission) => ({ warnings: admission.read(maps).map(({ metadata }) => metadata.name) }),
  });
  const objects = [metadata, { name: "b", namespace: "there" }].map((metadata) => ({ ...maps, metadata }));
  const ask = (parts: Partial<Plugin>) =>
    new Fake({ objects }).validate(pluginOf({ webhooks: [hook], ...parts }), hub, box);
  await assert.rejects(ask({}), { reason: "NotGranted" });
  assert.deepEqual((await ask({ webhooks: [{ ...hook, reads: [maps] }] })).warnings, ["a"]);
  const controllers = [controller({ name: "box", parent: v1, reads: [maps], reconcile: () => ({}) })];
  assert.deepEqual((await ask({ controllers })).warnings, ["a"]);
});

test("default changes a copy, which keeps large integers", async () => {
  const plugin = pluginOf({ webhooks: [webhook({ kind: hub, default: ({ spec }) => (spec.color ??= "grey") })] });
  const spec = { size: new Int64("9007199254740993") };
  assert.deepEqual((await fake.default(plugin, hub, { spec })).spec, { ...spec, color: "grey" });
  assert.equal("color" in spec, false);
  await assert.rejects(fake.validate(plugin, hub, box), { reason: "NoWebhook" });
});

test("an object that does not fit its type is refused before any function runs", async () => {
  const plugin = pluginOf({ webhooks: [webhook({ kind: hub, default: () => 0 })], conversions: [converting(v1)] });
  const cases = [
    [undefined, "spec is required"],
    [{ size: null }, "spec.size is required"],
    [{ size: 1.5 }, "spec.size must be of type integer"],
    [{ size: 1, ports: [{ name: "a" }, {}] }, "spec.ports[1].name is required"],
  ] as const;
  for (const [spec, message] of cases) {
    await assert.rejects(fake.default(plugin, hub, { spec }), { reason: "InvalidObject", message });
    await assert.rejects(fake.convert(plugin, hub, v1, { spec }), { reason: "InvalidObject", message });
  }
  assert.deepEqual((await fake.default(plugin, hub, box, { oldObject: {} })).spec, box.spec);
});

test("a conversion goes by way of the hub, and keeps what the converter leaves out", async () => {
  const plugin = pluginOf({ conversions: [converting(v1), converting(v3)] });
  const rest = { kind: "Box", metadata, status: { seen: 1 } };
  const converted = await fake.convert(plugin, v1, v3, { ...rest, spec: { size: "07" } });
  assert.deepEqual(converted, { ...rest, apiVersion: "a.io/v3", spec: { size: "7" } });
  await assert.rejects(fake.convert(plugin, hub, old("v4"), box), { reason: "NoWebhook" });
});

test("a converter may replace the status and the annotations", async () => {
  const toHub = () => ({ spec: { size: 1 }, status: { seen: 2 }, metadata: { annotations: {} } });
  const plugin = pluginOf({ conversions: [{ ...converting(v1), toHub }] });
  const converted = await fake.convert(plugin, v1, hub, { metadata, spec: {}, status: { seen: 1 } });
  assert.deepEqual([converted.metadata, converted.status], [{ ...metadata, annotations: {} }, { seen: 2 }]);
});

test("a result that would be ignored is an error", async () => {
  for (const slip of [false, "bad", [{ message: "bad" }], { error: "bad" }, new Error("bad")]) {
    const plugin = pluginOf({ webhooks: [webhook({ kind: hub, validate: () => slip as Findings })] });
    await assert.rejects(fake.validate(plugin, hub, box), /validate must return/);
  }
  const plugin = pluginOf({
    webhooks: [webhook({ kind: hub, default: (object) => ({ ...object }) })],
    conversions: [{ ...converting(v1), toHub: () => ({ size: 1 }) as object }],
  });
  await assert.rejects(fake.default(plugin, hub, box), /not return another/);
  await assert.rejects(fake.convert(plugin, v1, hub, { spec: {} }), /a converter must return/);
});
