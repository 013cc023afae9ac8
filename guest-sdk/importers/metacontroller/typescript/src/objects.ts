// JSON values and Kubernetes objects, as the protocol sees them.

import { Int64, type ObjectMeta } from "windlass-sdk";
import type { Served } from "./plan.js";

export type Fields = Record<string, unknown>;

export interface Item extends Fields {
  apiVersion: string;
  kind: string;
  metadata: Partial<ObjectMeta>;
}

export const isMap = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof Int64);

export const mapOf = (value: unknown): Fields => (isMap(value) ? value : {});
export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
export const isAbsent = (value: unknown): value is null | undefined => value === null || value === undefined;

export const at = (value: unknown, path: string): unknown =>
  path.split(".").reduce((inner, key) => mapOf(inner)[key], value);

/** One text for equal values. A null member counts as absent. */
export function canonical(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(canonical).join(",")}]`;
  if (!isMap(value)) return JSON.stringify(value ?? null);
  const keys = Object.keys(value).filter((key) => !isAbsent(value[key]));
  const members = keys.sort().map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`);
  return `{${members.join(",")}}`;
}

export const same = (a: unknown, b: unknown): boolean => canonical(a) === canonical(b);

/** The JSON merge patch that turns one into the other. */
export function mergePatch(from: Fields, to: Fields): Fields {
  const changed = Object.keys({ ...from, ...to }).filter((key) => !same(from[key], to[key]));
  const change = (old: unknown, next: unknown) => (isMap(old) && isMap(next) ? mergePatch(old, next) : (next ?? null));
  return Object.fromEntries(changed.map((key) => [key, change(from[key], to[key])]));
}

export const groupOf = (apiVersion: string): string => apiVersion.replace(/\/?[^/]*$/, "");

export const identity = (group: string, kind: string, namespace = "", name = ""): string =>
  `${kind}.${group} ${namespace}/${name}`;

export const idOf = ({ apiVersion, kind, metadata }: Item): string =>
  identity(groupOf(apiVersion), kind, metadata.namespace, metadata.name);

export function withMarks(item: Item, field: "labels" | "annotations", marks: Fields): Item {
  const merged = Object.entries({ ...item.metadata[field], ...marks }).filter(([, value]) => value !== undefined);
  return { ...item, metadata: { ...item.metadata, [field]: Object.fromEntries(merged) } };
}

/** Without the labels and annotations of Windlass, which a hook has never seen. */
export function unmarked(item: Item): Item {
  const metadata: Fields = { ...item.metadata };
  for (const field of ["labels", "annotations"]) {
    const kept = Object.entries(mapOf(metadata[field])).filter(([key]) => !/^([^/]*\.)?windlass\.dev\//.test(key));
    metadata[field] = kept.length > 0 ? Object.fromEntries(kept) : undefined;
  }
  return { ...item, metadata };
}

/** The parent's UID. It changes in a restore, which is no reason to replace a child. */
export const uidLabel = "controller-uid";

/** What a controller can set of an object. */
export function contentOf(item: Item): Fields {
  const { labels, annotations = {}, finalizers } = unmarked(item).metadata;
  return {
    ...item,
    status: undefined,
    metadata: { labels: { ...labels, [uidLabel]: undefined }, annotations, finalizers },
  };
}

export type Group = [Served, Item[]];

/** The protocol's map of objects by kind and key. */
export function objectMap(groups: Group[], parent: Item, version: string): Record<string, Record<string, Item>> {
  const home = version === "v1" ? parent.metadata.namespace : undefined;
  const map: Record<string, Record<string, Item>> = {};
  for (const [{ apiVersion, kind }, items] of groups) {
    const group = (map[`${kind}.${apiVersion}`] ??= {});
    for (const item of items) {
      const { namespace, name = "" } = item.metadata;
      if (!home || namespace === home) group[namespace && !home ? `${namespace}/${name}` : name] = item;
    }
  }
  return map;
}
