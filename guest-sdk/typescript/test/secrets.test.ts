import assert from "node:assert/strict";
import { test } from "node:test";
import { child, kind } from "../src/index.js";
import { Fake } from "../src/testing.js";
import { parent, pluginOf } from "./support.js";

const declared = { children: [kind("v1", "Secret")] };
const secret = (name: string, rest: object) => ({ apiVersion: "v1", kind: "Secret", metadata: { name }, ...rest });

const withPassword = pluginOf((_, context) => {
  const password = context.password("p", ["Pod"]);
  return { children: [password.child], status: [password.value] };
}, declared);

test("a password is drawn once and then read back", () => {
  const first = new Fake().run(withPassword, "test", parent);
  const [value = ""] = first.status as string[];
  assert.match(value, /^[A-Za-z0-9]{32}$/);
  const stored = secret("p", { type: "Opaque", data: { password: btoa(value) } });
  assert.deepEqual(first.children, [child(stored, { wave: -1, guards: ["Pod"] })]);
  assert.deepEqual(new Fake({ children: [stored] }).run(withPassword, "test", parent), first);
  assert.notDeepEqual(new Fake().run(withPassword, "test", parent).status, first.status);
});

test("every character of a password comes from as many byte values as any other", (t) => {
  let next = 0;
  t.mock.method(crypto, "getRandomValues", (bytes: Uint8Array) => bytes.fill(next++));
  const counts = new Map<string, number>();
  while (next < 254) {
    const [value = ""] = new Fake().run(withPassword, "test", parent).status as string[];
    counts.set(value, (counts.get(value) ?? 0) + 1);
  }
  assert.deepEqual([counts.size, new Set(counts.values())], [62, new Set([4])]);
});

test("a Secret without its password stalls the parent", () => {
  for (const rest of [{}, { data: { other: "eA==" } }, { data: { password: "" } }]) {
    const { outcome, reason, children } = new Fake({ children: [secret("p", rest)] }).run(withPassword, "test", parent);
    assert.deepEqual([outcome, reason, children], ["stalled", "SecretDamaged", undefined]);
  }
});

test("a stored password need not be text", () => {
  const stored = secret("p", { type: "Opaque", data: { password: "/w==" } });
  const plugin = pluginOf((_, context) => ({ children: [context.password("p", []).child] }), declared);
  assert.deepEqual(new Fake({ children: [stored] }).run(plugin, "test", parent).children, [
    child(stored, { wave: -1 }),
  ]);
});

test("the fake keeps a stored certificate and makes a placeholder for a new one", () => {
  const stored = secret("ca", { type: "kubernetes.io/tls", data: { "tls.crt": btoa("stored") } });
  const plugin = pluginOf((_, context) => {
    const authority = context.authority("ca", ["Pod"]);
    const certificate = context.certificate("tls", authority, ["a"]);
    return { children: [authority.child, certificate.child], status: [authority.pem, certificate.pem] };
  }, declared);
  const { children, status } = new Fake({ children: [stored] }).run(plugin, "test", parent);
  assert.deepEqual(status, ["stored", "fake certificate"]);
  assert.deepEqual(children?.[0], child(stored, { wave: -2, guards: ["Pod"] }));
  assert.deepEqual([children[1]?.wave, children[1]?.options], [-1, undefined]);
});
