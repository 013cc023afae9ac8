// What the import packs as `plan.json`. `host/src/project/import/metacontroller/plan.rs` writes it.

import type { Kind, LabelSelector, Update } from "windlass-sdk";

export interface Plan {
  name: string;
  http: string[];
  controllers: Imported[];
}

/** One controller, for one kind of parent. */
export interface Imported {
  /** Its entry in the manifest. */
  spec: {
    name: string;
    parent: Kind & { labelSelector?: LabelSelector; annotationSelector?: LabelSelector };
    children: Kind[];
    reads: Kind[];
    writes: Kind[];
    finalizer: boolean;
    status: "guest" | "none";
    resyncSeconds: number;
  };
  /** The CompositeController or DecoratorController itself. */
  object: { kind: string; metadata: { name: string } };
  hooks: Partial<Record<HookName, Hook>>;
  children: ChildRule[];
  related: Served[];
  generateSelector: boolean;
  /** How the status is written. */
  status: "returned" | "subresource" | "inline";
  fieldPaths: string[];
}

export type HookName = "sync" | "finalize" | "customize";

export interface Hook {
  url: string;
  path: string;
  version: "v1" | "v2";
  strict: boolean;
}

export interface Served {
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
}

export interface ChildRule extends Served {
  update: Update;
  rolling: boolean;
  checks: { type: string; status?: string; reason?: string }[];
}

export const isDecorator = (imported: Imported): boolean => imported.object.kind === "DecoratorController";
