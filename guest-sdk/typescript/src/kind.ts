/** An observed object's metadata. A cluster-scoped object has no namespace. */
export interface ObjectMeta {
  name: string;
  uid: string;
  creationTimestamp: string;
  namespace?: string;
  resourceVersion?: string;
  generation?: number;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: { apiVersion: string; kind: string; name: string; uid: string; controller?: boolean }[];
}

/** An observed object that also has the fields `T`. */
export type Resource<T = unknown> = { apiVersion: string; kind: string; metadata: ObjectMeta } & T;

interface Named {
  apiVersion?: string | undefined;
  kind?: string | undefined;
  metadata?: object | undefined;
}

/** An object to write: a literal, or a value of a type such as those in `kubernetes-types`. */
export type Desired = Named | (Named & Record<string, unknown>);

export interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: "In" | "NotIn" | "Exists" | "DoesNotExist"; values?: string[] }[];
}

export type Verb = "apply" | "merge" | "create" | "delete";

export interface KindOptions {
  /** Reach past the parent's namespace. Needs a grant. */
  anyNamespace?: boolean;
  /** For children and reads: while the cluster lacks the kind, it reads as empty and its children are skipped. */
  optional?: boolean;
  /** For children and reads: the plugin is given only these JSON pointers, and each object's identity and labels. */
  fields?: string[];
  /** For children: one that has none of the `fields` is not shown, so creating it costs no second call. */
  omitEmpty?: boolean;
  /** For children: adopt by the label selector at this JSON pointer in the parent. Needs a grant. */
  adopt?: string;
  /** For children: take over the matching objects that an earlier operator made for the parent. Needs a grant. */
  inherit?: { labelSelector?: LabelSelector; annotationSelector?: LabelSelector };
  /** Required for writes. For reads, `["get"]` allows only reads by name. */
  verbs?: Verb[] | ("get" | "list")[];
  /** For writes: such as `status`, `scale` or `binding`. */
  subresource?: string;
}

declare const objectType: unique symbol;

/** A kind whose objects have the fields `T`. To change its options, spread it: `{ ...pods, optional: true }`. */
export interface Kind<T = unknown> extends KindOptions {
  apiVersion: string;
  kind: string;
  /** The CustomResourceDefinition, if the plugin defines the kind. */
  crd?: object;
  /** Of the versions that the plugin defines, objects are stored in this one. */
  storage?: boolean;
  readonly [objectType]?: T;
}

/** Names a kind that is already in the cluster. `T` is taken on trust. */
export function kind<T = Record<string, unknown>>(apiVersion: string, kind: string, options?: KindOptions): Kind<T> {
  return { apiVersion, kind, ...options };
}

/** Whether they are versions of one kind. */
export function sameObjects(a: Kind, b: Kind): boolean {
  const group = ({ apiVersion }: Kind) => apiVersion.replace(/[^/]*$/, "");
  return a.kind === b.kind && group(a) === group(b);
}
