import type { Int64 } from "./json.js";
import type { Kind } from "./kind.js";

/** A CEL rule that the API server checks, such as `self.min <= self.max`. */
export interface Rule {
  rule: string;
  message: string;
}

/** An OpenAPI v3 schema, as a CRD takes it. */
export interface Schema {
  type?: "object" | "array" | "string" | "integer" | "number" | "boolean";
  properties?: Readonly<Record<string, Schema>>;
  required?: readonly string[];
  items?: Schema;
  additionalProperties?: Schema;
  /** They join its `x-kubernetes-validations`. */
  rules?: readonly Rule[];
  [keyword: string]: unknown;
}

/** The type of the values that a schema allows. */
// prettier-ignore
export type FromSchema<S> = (S extends { nullable: true } ? null : never) | (
  S extends { enum: readonly (infer Choice)[] } ? Choice
  : S extends { type: "string" } ? string
  : S extends { type: "boolean" } ? boolean
  : S extends { type: "integer"; format: "int64" } ? number | Int64
  : S extends { type: "integer" | "number" } ? number
  : S extends { "x-kubernetes-int-or-string": true } ? number | string
  : S extends { items: infer Item } ? FromSchema<Item>[]
  : S extends { properties: infer P } ? Fields<P, S extends { required: readonly (infer Key)[] } ? Key : never>
  : S extends { additionalProperties: infer Value } ? Record<string, FromSchema<Value>>
  : S extends { type: "object" } ? Record<string, unknown>
  : unknown
);

type Defaulted<P> = { [K in keyof P]: P[K] extends { default: unknown } ? K : never }[keyof P];
type Fields<P, Needed> = { -readonly [K in keyof P]?: FromSchema<P[K]> } & {
  -readonly [K in keyof P & (Needed | Defaulted<P>)]: FromSchema<P[K]>;
};

/** A column of `kubectl get`. */
export interface Column {
  name: string;
  type: "string" | "integer" | "number" | "boolean" | "date";
  jsonPath: string;
}

/** Shows the Ready condition. */
export const readyColumn: Column = {
  name: "Ready",
  type: "string",
  jsonPath: '.status.conditions[?(@.type=="Ready")].status',
};

export interface CustomResourceOptions<Spec, Status> {
  /** Group and version, such as `example.com/v1`. */
  apiVersion: string;
  kind: string;
  /** The schema of the spec, whose `type` is `object` without saying. */
  spec: Spec;
  /** The schema of the plugin's own status fields. */
  status?: Status;
  /** Rules on the whole object. */
  rules?: readonly Rule[];
  /** The name in URLs, where the regular English plural is wrong. */
  plural?: string;
  shortNames?: string[];
  clusterScoped?: boolean;
  /** `Age` comes last. */
  columns?: Column[];
  scale?: { specReplicasPath: string; statusReplicasPath: string; labelSelectorPath?: string };
  /** Of a kind's several versions, objects are stored in this one. The default is the hub, or else the first. */
  storage?: boolean;
  /** Clients of this version get a warning: this text, or with `true` the API server's own. */
  deprecated?: boolean | string;
  /** With `false`, clients cannot use this version, but what is stored in it can still be converted. */
  served?: boolean;
}

/** What the SDK reads of a CustomResourceDefinition. */
export interface Definition {
  spec: {
    scope: string;
    names: { plural: string; shortNames?: string[] };
    versions: { name: string; schema: { openAPIV3Schema: Schema } }[];
  };
}

export type CustomResource<Spec, Status> = Kind<{ spec: FromSchema<Spec>; status?: Partial<FromSchema<Status>> }>;

/** Defines a kind. The types of its spec and status follow from their schemas. */
export function customResource<const Spec extends Schema, const Status extends Schema = { type: "object" }>(
  options: CustomResourceOptions<Spec, Status>,
): CustomResource<Spec, Status> {
  const { apiVersion, kind, shortNames, scale, storage, deprecated, served = true } = options;
  const [group = "", name] = apiVersion.split("/");
  const singular = kind.toLowerCase();
  const plural = options.plural ?? `${singular.replace(/([^aeiou])y$/, "$1ie").replace(/(s|x|z|ch|sh)$/, "$1e")}s`;
  const columns = [...(options.columns ?? [])];
  // The server shows Age by itself only while there are no columns.
  if (columns.length > 0 && columns.every((column) => column.name !== "Age")) {
    columns.push({ name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" });
  }
  const version = {
    name,
    served,
    storage: true,
    ...(deprecated && { deprecated: true }),
    ...(deprecated && deprecated !== true && { deprecationWarning: deprecated }),
    subresources: { status: {}, scale },
    schema: { openAPIV3Schema: withValidations(rootSchema(options)) },
    additionalPrinterColumns: columns.length > 0 ? columns : undefined,
  };
  const scope = options.clusterScoped ? "Cluster" : "Namespaced";
  const crd = {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope, names: { kind, singular, plural, shortNames }, versions: [version] },
  };
  return { apiVersion, kind, crd, ...(storage && { storage }) };
}

function rootSchema({ spec, status, rules }: CustomResourceOptions<Schema, Schema>): Schema {
  // The server refuses a CRD whose default breaks a rule, as an empty spec well may.
  const required = spec.required?.length || spec.rules?.length ? ["spec"] : undefined;
  const ownStatus: Schema = { type: "object", ...status };
  // The host writes a status before the plugin has returned one, so none of its fields is required.
  delete ownStatus.required;
  const properties: Record<string, Schema> = {
    // Defaults apply only inside an object that is there.
    spec: { type: "object", default: required ? undefined : {}, ...spec },
    status: ownStatus,
  };
  return { type: "object", ...(required && { required }), properties, rules: rules ?? [] };
}

function withValidations({ rules, ...schema }: Schema): Schema {
  const key = "x-kubernetes-validations";
  if (rules?.length) schema[key] = [...((schema[key] ?? []) as unknown[]), ...rules];
  if (schema.items) schema.items = withValidations(schema.items);
  if (typeof schema.additionalProperties === "object") {
    schema.additionalProperties = withValidations(schema.additionalProperties);
  }
  if (schema.properties) {
    const fields = Object.entries<Schema | undefined>(schema.properties);
    schema.properties = Object.fromEntries(
      fields.flatMap(([name, field]) => (field ? [[name, withValidations(field)]] : [])),
    );
  }
  return schema;
}
