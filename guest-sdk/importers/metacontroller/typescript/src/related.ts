// The objects that the customize hook asks for.

import { Stalled, type LabelSelector } from "windlass-sdk";
import { call, invalid, type Pass } from "./hooks.js";
import { isMap, listOf, type Group, type Item } from "./objects.js";

interface Rule {
  apiVersion?: string;
  resource?: string;
  labelSelector?: LabelSelector | null;
  namespaceSelector?: LabelSelector | null;
  namespace?: string | null;
  names?: string[] | null;
}

export async function related(pass: Pass, parent: Item): Promise<Group[]> {
  const hook = pass.imported.hooks.customize;
  if (!hook) return [];
  const request = { controller: pass.imported.object, parent };
  const answer = await call(pass.send, "customize", hook, request, { relatedResources: "a list of objects" });
  const home = hook.version === "v1" ? parent.metadata.namespace : undefined;
  const rules = listOf(answer.relatedResources).filter(isMap);
  return rules.map((rule) => find(pass, rule, home));
}

/** `home` is the only namespace that may be read, if there is such a bound. */
function find(pass: Pass, rule: Rule, home: string | undefined): Group {
  const kind = declared(pass, rule.apiVersion, rule.resource);
  const { labelSelector, namespaceSelector, namespace } = rule;
  const names = rule.names ?? [];
  const refuse = (why: string) => invalid(`the related rule for ${kind.plural} ${why}`);
  if (!Array.isArray(names)) throw refuse("needs a list as its names");
  if (names.length > 0 && (labelSelector || namespaceSelector)) throw refuse("has both names and a selector");
  if (namespace && namespaceSelector) throw refuse("has both a namespace and a namespaceSelector");
  if (namespaceSelector && !kind.namespaced) throw refuse("has a namespaceSelector, but they are in no namespace");
  if (home && kind.namespaced && (namespaceSelector || (namespace && namespace !== home))) {
    throw refuse("leaves the parent's namespace, which needs version v2 of the hook");
  }
  const read = (query: object) => pass.context.read(kind, query) as Item[];
  const scope = { namespace: namespace ?? undefined, labelSelector: labelSelector ?? undefined };
  const found = names.length > 0 ? names.flatMap((name) => read({ ...scope, name })) : read(scope);
  if (!namespaceSelector) return [kind, found];
  const selected = pass.context.read(declared(pass, "v1", "namespaces"), { labelSelector: namespaceSelector });
  const allowed = new Set<unknown>(selected.map(({ metadata }) => metadata.name));
  return [kind, found.filter(({ metadata }) => allowed.has(metadata.namespace))];
}

function declared({ imported }: Pass, apiVersion = "", resource = "") {
  const kind = imported.related.find((one) => one.apiVersion === apiVersion && one.plural === resource);
  if (kind) return kind;
  const advice = `import again with --related ${apiVersion}/${resource}`;
  throw new Stalled("RelatedNotDeclared", `the customize hook asks for ${resource}; ${advice}`);
}
