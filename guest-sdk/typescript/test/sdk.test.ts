import assert from "node:assert/strict";
import { test } from "node:test";
import { controller, customResource, Int64, kind, readyColumn, Waiting, type Query } from "../src/index.js";
import { Fake } from "../src/testing.js";
import { parent, pluginOf } from "./support.js";

const pods = kind("v1", "Pod");

test("unhandled phases get the contract's defaults", () => {
  const expected = [
    ["deleting", false, undefined],
    ["deleting", true, []],
    ["detached", false, []],
    ["uninstalling", true, undefined],
  ] as const;
  for (const [phase, finalizer, children] of expected) {
    const plugin = pluginOf(() => assert.fail(), { finalizer });
    const output = new Fake({ phase }).run(plugin, "test", parent);
    assert.deepEqual([output.outcome, output.children], ["done", children], phase);
  }
});

test("a phase handler wins over finalize, which never runs on uninstall", () => {
  const says = (by: string) => () => ({ status: { by } });
  const plugin = pluginOf(says("reconcile"), { finalize: says("finalize"), on: { detached: says("on") } });
  const phases = ["deleting", "detached", "uninstalling"] as const;
  const statuses = phases.map((phase) => new Fake({ phase }).run(plugin, "test", parent).status);
  assert.deepEqual(statuses, [{ by: "finalize" }, { by: "on" }, undefined]);
});

test("a slip is a retry that leaves the children", (t) => {
  t.mock.method(console, "error", () => undefined);
  const toNothing = { writes: [{ verb: "delete", target: undefined }] };
  for (const slip of [undefined, [], Promise.resolve({}), { childs: [] }, { outcome: "waiting" }, toNothing]) {
    const plugin = pluginOf(() => slip as never);
    const { outcome, reason, children, writes } = new Fake().run(plugin, "test", parent);
    assert.deepEqual([outcome, reason, children, writes], ["retry", "ReconcileFailed", undefined, []]);
  }
});

test("the shortest delay wins", () => {
  const plugin = pluginOf(() => ({ outcome: new Waiting("Soon", "", { requeueAfterMs: 1 }), requeueAfterMs: 5 }));
  assert.equal(new Fake().run(plugin, "test", parent).requeueAfterMs, 1);
});

test("the fake answers queries on declared kinds", () => {
  const pod = (metadata: object, spec?: object) => ({ ...pods, metadata: { namespace: "here", ...metadata }, spec });
  const objects = [
    pod({ name: "b" }, { nodeName: "n" }),
    pod({ name: "a", labels: { tier: "web" } }),
    pod({ name: "c", namespace: "there" }),
  ];
  function run(query: Query, reads = [pods]) {
    const plugin = pluginOf(
      (_, context) => ({ status: context.read(pods, query).map(({ metadata }) => metadata.name) }),
      { reads },
    );
    return new Fake({ objects }).run(plugin, "test", parent);
  }
  assert.deepEqual(run({}).status, ["a", "b"]);
  assert.deepEqual(run({}, [{ ...pods, anyNamespace: true }]).status, ["a", "b", "c"]);
  assert.deepEqual(run({ labelSelector: { matchLabels: { tier: "web" } } }).status, ["a"]);
  const notWeb = { key: "tier", operator: "NotIn" as const, values: ["web"] };
  assert.deepEqual(run({ labelSelector: { matchExpressions: [notWeb] } }).status, ["b"]);
  assert.deepEqual(run({ fieldSelector: "spec.nodeName=" }).status, ["a"]);
  assert.deepEqual(run({ fieldSelector: "spec.nodeName!=,metadata.name==b" }).status, ["b"]);
  assert.equal(run({}, []).reason, "NotGranted");
});

test("the fake answers HTTP", () => {
  const plugin = pluginOf((_, context) => ({ status: [context.fetch("https://a.example", { body: '"é🙂"' }).json()] }));
  assert.deepEqual(new Fake({ http: ({ body }) => ({ status: 200, body }) }).run(plugin, "test", parent).status, [
    "é🙂",
  ]);
  assert.equal(new Fake().run(plugin, "test", parent).reason, "HttpFailed");
});

test("an Int64 keeps every digit", () => {
  assert.equal(String(new Int64("9223372036854775806").plus(1)), "9223372036854775807");
  assert.throws(() => new Int64("1.5"));
});

test("a CRD is installed once, and its schema types the parent", () => {
  const spec = { properties: { mode: { enum: ["a", "b"] }, size: { type: "integer", default: 1 } } } as const;
  const status = { required: ["size"] };
  const policies = customResource({ apiVersion: "a.example/v1", kind: "Policy", spec, status, columns: [readyColumn] });
  const only = controller({
    name: "policy",
    parent: policies,
    fieldSelector: "spec.mode=a",
    reads: [{ ...policies, verbs: ["get"] }],
    // @ts-expect-error `mode` is optional, and `size` is not.
    reconcile: ({ spec }) => ({ requeueAfterMs: spec.size + spec.mode.length }),
  });
  const identity = { apiVersion: "a.example/v1", kind: "Policy" };
  const properties = { spec: { type: "object", default: {}, ...spec }, status: { type: "object" } };
  const version = {
    name: "v1",
    served: true,
    storage: true,
    subresources: { status: {} },
    schema: { openAPIV3Schema: { type: "object", properties } },
    additionalPrinterColumns: [readyColumn, { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" }],
  };
  const names = { kind: "Policy", singular: "policy", plural: "policies" };
  assert.deepEqual(new Fake().manifest({ name: "test", version: "1", crds: [policies], controllers: [only] }), {
    name: "test",
    version: "1",
    crds: [
      {
        apiVersion: "apiextensions.k8s.io/v1",
        kind: "CustomResourceDefinition",
        metadata: { name: "policies.a.example" },
        spec: { group: "a.example", scope: "Namespaced", names, versions: [version] },
      },
    ],
    controllers: [
      {
        name: "policy",
        parent: { ...identity, fieldSelector: "spec.mode=a" },
        reads: [{ ...identity, verbs: ["get"] }],
        finalizer: false,
      },
    ],
  });
});
