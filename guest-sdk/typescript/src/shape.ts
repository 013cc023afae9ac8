// Webhooks see an object before the API server has checked it, so its type cannot be taken on trust.

import type { Definition, Schema } from "./crd.js";
import { Int64 } from "./json.js";
import type { Kind, Resource } from "./kind.js";
import { Stalled } from "./response.js";

/** Checks the spec's JSON types and required fields, if the plugin defines the kind. */
export function checkShape({ apiVersion, crd }: Kind, object: Resource<{ spec?: unknown }>): void {
  const version = (crd as Definition | undefined)?.spec.versions.find(({ name }) => apiVersion.endsWith(`/${name}`));
  if (version) check({ spec: object.spec }, version.schema.openAPIV3Schema, "");
}

function typeOf(value: unknown): string {
  if (value instanceof Int64 || Number.isInteger(value)) return "integer";
  return Array.isArray(value) ? "array" : typeof value;
}

function check(value: unknown, schema: Schema | undefined, path: string): void {
  if (value === undefined || value === null || !schema?.type) return;
  const type = typeOf(value);
  if (type !== schema.type && !(type === "integer" && schema.type === "number")) {
    throw new Stalled("InvalidObject", `${path} must be of type ${schema.type}`);
  }
  if (Array.isArray(value)) {
    for (const [index, item] of value.entries()) check(item, schema.items, `${path}[${String(index)}]`);
  } else if (type === "object") {
    const fields = new Map(Object.entries(value));
    const at = (key: string) => (path ? `${path}.${key}` : key);
    for (const key of schema.required ?? []) {
      const { nullable, default: fallback } = schema.properties?.[key] ?? {};
      const isMissing = fields.get(key) === undefined || (fields.get(key) === null && !nullable);
      if (isMissing && fallback === undefined) throw new Stalled("InvalidObject", `${at(key)} is required`);
    }
    for (const [key, field] of fields) check(field, schema.properties?.[key] ?? schema.additionalProperties, at(key));
  }
}
