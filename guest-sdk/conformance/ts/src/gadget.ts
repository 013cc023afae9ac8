// The kind that has webhooks.

import { controller, conversion, customResource, kind, webhook } from "windlass-sdk";
import type { Admission, FieldError, Findings, FromSchema, Resource } from "windlass-sdk";

const [string, integer] = [{ type: "string" }, { type: "integer" }] as const;
const common = { color: string, note: string };
const oldSpec = { properties: { size: string, ...common }, required: ["size"] } as const;
const spec = { properties: { width: integer, height: integer, ...common }, required: ["width", "height"] } as const;
const status = { properties: { area: integer } };
const configMaps = kind("v1", "ConfigMap");

interface Gadget {
  spec: FromSchema<typeof spec>;
}

function validate({ metadata, spec }: Resource<Gadget>, admission: Admission<Gadget, { group?: string }>): Findings {
  const { operation, oldObject, user, dryRun, config } = admission;
  const [errors, warnings]: [FieldError[], string[]] = [[], []];
  if (spec.width > 10) errors.push({ field: "spec.width", message: "is over 10" });
  if (operation === "UPDATE" && oldObject?.spec.color !== spec.color) {
    errors.push({ field: "spec.color", message: `cannot change from ${oldObject?.spec.color ?? ""}` });
  }
  if (spec.color === "red") warnings.push("red fades");
  if (spec.note === "config" && !admission.get(configMaps, metadata.namespace, metadata.name)) {
    errors.push({ field: "spec.note", message: `no ConfigMap ${metadata.name}` });
  }
  if (spec.note === "echo") {
    const group = config.group ?? "conformance.example.com";
    warnings.push(`${operation} ${user.username} dryRun=${String(dryRun)} ${group}`);
  }
  if (spec.note === "fail") throw new Error("asked to fail");
  if (spec.note === "keep" && operation === "DELETE") errors.push({ message: "is kept" });
  return { errors, warnings };
}

export function gadgets(group: string) {
  const named = { kind: "Gadget", status };
  const v1 = customResource({ ...named, apiVersion: `${group}/v1`, spec: oldSpec, deprecated: "v1 is old" });
  const v2 = customResource({ ...named, apiVersion: `${group}/v2`, spec });
  const area = controller({
    name: "gadget",
    parent: v2,
    reconcile: ({ spec }) => ({ status: { area: spec.width * spec.height } }),
  });
  const admit = webhook({
    kind: v2,
    reads: [configMaps],
    onDelete: true,
    validate,
    // It is async so that a host runs one that is.
    async default({ metadata, spec }, { operation, user }) {
      spec.color ??= await Promise.resolve("grey");
      if (operation === "CREATE") metadata.annotations = { ...metadata.annotations, "made-by": user.username };
    },
  });
  const sizes = conversion({
    version: v1,
    hub: v2,
    toHub({ spec: { size, ...rest } }) {
      const match = /^(-?\d+)x(-?\d+)$/.exec(size);
      if (!match) throw new Error("bad size");
      return { spec: { ...rest, width: Number(match[1]), height: Number(match[2]) } };
    },
    fromHub: ({ spec: { width, height, ...rest } }) => ({ spec: { ...rest, size: [width, height].join("x") } }),
  });
  return { crds: [v1, v2], controllers: [area], webhooks: [admit], conversions: [sizes] };
}
