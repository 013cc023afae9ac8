// The record of which revision of its parent each rolling child is made from.

import { createHash } from "node:crypto";
import { child, type Child } from "windlass-sdk";
import type { Pass } from "./hooks.js";
import { at, canonical, identity, isAbsent, listOf, mapOf, type Fields, type Item } from "./objects.js";

const recordKind = { apiVersion: "apps/v1", kind: "ControllerRevision" };
const legacyKind = { apiVersion: "metacontroller.k8s.io/v1alpha1", kind: "ControllerRevision" };
// A ControllerRevision's data cannot be changed, and one object makes each step atomic.
const recordMark = "metacontroller.windlass.dev/revisions";

export interface Revision {
  /** By path, with null for a field that the parent lacked. */
  fields: Fields;
  members: string[];
}

export const digest = (value: unknown): string =>
  createHash("sha256").update(canonical(value)).digest("hex").slice(0, 16);

export const fieldsOf = (parent: unknown, paths: string[]): Fields =>
  Object.fromEntries(paths.map((path) => [path, at(parent, path) ?? null]));

/** The parent as it was in a revision. */
export function asOf(parent: Item, fields: Fields, paths: string[]): Item {
  const put = (value: unknown, [key, ...rest]: string[], leaf: unknown): unknown =>
    key === undefined ? leaf : { ...mapOf(value), [key]: put(mapOf(value)[key], rest, leaf) };
  const changed = paths.filter((path) => path in fields && !(isAbsent(fields[path]) && isAbsent(at(parent, path))));
  return changed.reduce<unknown>((one, path) => put(one, path.split("."), fields[path] ?? undefined), parent) as Item;
}

const nameOf = ({ imported, parent }: Pass) => `${imported.spec.name}-${digest(parent.metadata.name)}`;
const recordOf = (pass: Pass) => pass.context.child(recordKind, nameOf(pass));

/** `undefined` if there is no record, or it is damaged. */
export function stored(pass: Pass): Revision[] | undefined {
  try {
    const revisions: unknown = JSON.parse(recordOf(pass)?.metadata.annotations?.[recordMark] ?? "");
    return listOf(revisions).map((one) => ({
      fields: mapOf(at(one, "fields")),
      members: listOf(at(one, "members")).map(String),
    }));
  } catch {
    return undefined;
  }
}

/** Metacontroller's own record, so that a rolling update goes on where it stood. */
export function inherited({ imported, parent, context }: Pass): Revision[] {
  const { uid, namespace } = parent.metadata;
  const all = namespace ? context.read(legacyKind, { watch: false }) : [];
  const own = all.filter(({ metadata }) => metadata.ownerReferences?.some((owner) => owner.uid === uid));
  return own.map((revision) => {
    const fields = Object.entries(fieldsOf(at(revision, "parentPatch"), imported.fieldPaths));
    const groups = listOf(at(revision, "children")) as { apiGroup: string; kind: string; names?: string[] }[];
    return {
      fields: Object.fromEntries(fields.filter(([, value]) => value !== null)),
      members: groups.flatMap((one) =>
        (one.names ?? []).map((name) => identity(one.apiGroup, one.kind, namespace, name)),
      ),
    };
  });
}

/** A parent that is in no namespace keeps it beside `member`. */
export function record(pass: Pass, revisions: Revision[], member: Item | undefined): Child {
  const places = [pass.parent, recordOf(pass), member].map((one) => one?.metadata.namespace);
  const annotations = { [recordMark]: JSON.stringify(revisions.filter(({ members }) => members.length > 0)) };
  const metadata = { name: nameOf(pass), namespace: places.find(Boolean) ?? "default", annotations };
  return child({ ...recordKind, metadata, revision: 1, data: { parent: pass.parent.metadata.name } }, {});
}
