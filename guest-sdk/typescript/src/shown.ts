/** What the host shows a plugin of an object, for the fake. */

import { hasMembers } from "./json.js";
import type { KindOptions, ObjectMeta, Resource } from "./kind.js";

type Paths = string[][];

const identity = ["name", "namespace", "uid", "labels", "creationTimestamp", "deletionTimestamp"];
const always: Paths = [["apiVersion"], ["kind"], ...identity.map((key) => ["metadata", key])];

export function shown({ fields, omitEmpty }: KindOptions, stored: Resource[]): Resource[] {
  const objects = stored.map((object) => {
    const metadata: ObjectMeta & { managedFields?: unknown } = { ...object.metadata };
    delete metadata.managedFields;
    return { ...object, metadata };
  });
  if (!fields) return objects;
  const unescaped = (token: string) => token.replaceAll("~1", "/").replaceAll("~0", "~");
  const paths = fields.map((field) => field.split("/").slice(1).map(unescaped));
  return objects
    .filter((object) => !omitEmpty || hasAny(object, paths))
    .map((object) => cut(object, [...paths, ...always]) as Resource);
}

const isWhole = (paths: Paths) => paths.some((path) => path.length === 0);

/** The members that the paths lead through, each with its key and the rest of those paths. */
function wanted(value: object, paths: Paths) {
  return Object.entries(value).flatMap(([key, member]: [string, unknown]) => {
    const rest = paths.filter(([first]) => first === key || first === "*").map((path) => path.slice(1));
    return rest.length > 0 ? [{ key, member, rest }] : [];
  });
}

function cut(value: unknown, paths: Paths): unknown {
  if (isWhole(paths) || !hasMembers(value)) return value;
  const members = wanted(value, paths).map(({ key, member, rest }) => [key, cut(member, rest)] as const);
  return Array.isArray(value) ? members.map(([, member]) => member) : Object.fromEntries(members);
}

function hasAny(value: unknown, paths: Paths): boolean {
  if (isWhole(paths)) return value !== null && value !== undefined;
  return hasMembers(value) && wanted(value, paths).some(({ member, rest }) => hasAny(member, rest));
}
