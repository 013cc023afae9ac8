// The table that the Python guest must pass too.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { plugin } from "windlass-sdk";
import { Fake, type FakeOptions, type Output } from "windlass-sdk/testing";
import { controllerOf } from "../src/controllers.js";
import type { Send } from "../src/hooks.js";
import { replyOf } from "../src/node-http.js";
import { at, isMap, mapOf, type Fields, type Item } from "../src/objects.js";
import type { Imported } from "../src/plan.js";

interface Case extends FakeOptions {
  name: string;
  imported?: Fields;
  parent?: Fields;
  calls: { path: string; request?: Fields; answer: unknown; status?: number; headers?: object }[];
  expect: Fields;
}

const text = readFileSync(new URL("../../cases.json", import.meta.url), "utf8");
const table = JSON.parse(text) as { imported: Imported; parent: Item; cases: Case[] };

function merged(base: unknown, patch: unknown): unknown {
  if (!isMap(patch)) return patch;
  const keys = Object.keys({ ...mapOf(base), ...patch }).filter((key) => patch[key] !== null);
  const member = (key: string) => (key in patch ? merged(mapOf(base)[key], patch[key]) : mapOf(base)[key]);
  return Object.fromEntries(keys.map((key) => [key, member(key)]));
}

function picked(value: unknown, wanted: Fields): Fields {
  const plain: unknown = JSON.parse(JSON.stringify(value));
  const follow = (keys: string[]) => keys.reduce((inner, key) => (inner as Fields | undefined)?.[key], plain) ?? null;
  return Object.fromEntries(Object.keys(wanted).map((key) => [key, follow(key.split("/").filter(Boolean))]));
}

function summary(output: Output): object {
  const objects = output.children?.map(({ object }) => object as Item) ?? [];
  const pods = objects.filter(({ kind }) => kind === "Pod");
  const record = objects.find(({ kind }) => kind !== "Pod")?.metadata.annotations;
  return {
    ...output,
    children: output.children?.map(({ options = {}, ...rest }) => ({ ...rest, options })),
    names: pods.map(({ metadata }) => metadata.name),
    images: pods.map((pod) => at(pod, "spec.image")),
    record: JSON.parse(record?.["metacontroller.windlass.dev/revisions"] ?? "null") as unknown,
  };
}

for (const { name, imported = {}, parent = {}, calls, expect, ...cluster } of table.cases) {
  test(name, async () => {
    const sent: unknown[] = [];
    const send: Send = ({ path }, body) => {
      const call = calls[sent.length];
      sent.push([path, picked(JSON.parse(body), call?.request ?? {})]);
      return replyOf(call?.status ?? 200, call?.headers ?? {}, JSON.stringify(call?.answer));
    };
    const controllers = [controllerOf(merged(table.imported, imported) as Imported, () => send)];
    const source = plugin({ name: "p", version: "1", controllers });
    const output = await new Fake(cluster).runAsync(source, "flock", merged(table.parent, parent) as Item);
    assert.deepEqual(picked(summary(output), expect), expect);
    const expected = calls.map(({ path, request = {} }) => [path, request]);
    assert.deepEqual(sent, expected);
  });
}
