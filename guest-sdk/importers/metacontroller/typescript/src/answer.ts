// What the sync or finalize hook wants for a parent.

import { call, invalid, type Pass, type Shape } from "./hooks.js";
import { idOf, isMap, listOf, mapOf, objectMap, uidLabel, unmarked, withMarks } from "./objects.js";
import type { Fields, Group, Item } from "./objects.js";
import { isDecorator, type ChildRule, type Hook } from "./plan.js";
import { related } from "./related.js";

export const lastApplied = "metacontroller.k8s.io/last-applied-configuration";
const decoratedBy = "metacontroller.k8s.io/decorator-controller";

export interface Wanted {
  rule: ChildRule;
  item: Item;
  /** It waits its turn in a rolling update, and what it was made from is not known. */
  isHeld?: boolean;
}

export interface Answer {
  /** By identity, in the hook's order. */
  children: Map<string, Wanted>;
  status: Fields | undefined;
  labels: Fields;
  annotations: Fields;
  /** Infinite if the hook named no time. */
  resyncAfterSeconds: number;
  finalized: boolean;
}

const common: Shape = { status: "an object", resyncAfterSeconds: "a number", finalized: "true or false" };
const ofComposite: Shape = { ...common, children: "a list of objects" };
const ofDecorator: Shape = {
  ...common,
  attachments: "a list of objects",
  labels: "a map of strings",
  annotations: "a map of strings",
};

/** `parent` may be an earlier revision of the pass's. */
export async function ask(pass: Pass, hook: Hook, parent: Item, observed: Group[]): Promise<Answer> {
  const [finalizing, decorates] = [pass.context.phase !== "active", isDecorator(pass.imported)];
  const [parentField, childField] = decorates ? ["object", "attachments"] : ["parent", "children"];
  const shown = observed.map(([kind, items]): Group => [kind, items.map(unmarked)]);
  const request = {
    controller: pass.imported.object,
    [parentField]: parent,
    [childField]: objectMap(shown, parent, hook.version),
    related: objectMap(await related(pass, parent), parent, hook.version),
    finalizing,
  };
  const shape = decorates ? ofDecorator : ofComposite;
  const answer = await call(pass.send, finalizing ? "finalize" : "sync", hook, request, shape);
  const returned = listOf(answer[childField]).filter(isMap);
  const children = returned.map((child) => complete(pass, child));
  const seconds = Number(answer.resyncAfterSeconds ?? 0);
  return {
    children: new Map(children.map((one, index) => [one.item.metadata.name ? idOf(one.item) : String(index), one])),
    status: answer.status as Fields | undefined,
    labels: mapOf(answer.labels),
    annotations: mapOf(answer.annotations),
    resyncAfterSeconds: seconds > 0 ? seconds : Infinity,
    finalized: answer.finalized === true,
  };
}

/** Adds what Metacontroller adds to a child. */
function complete({ imported, parent }: Pass, child: Fields): Wanted {
  const rule = imported.children.find((one) => one.apiVersion === child.apiVersion && one.kind === child.kind);
  if (!rule) {
    const what = [child.kind, child.apiVersion].map((part) => (typeof part === "string" ? part : "?")).join(" of ");
    throw invalid(`the hook returns a ${what}, which is not among the controller's child resources`);
  }
  const metadata = { ...mapOf(child.metadata) };
  if ([metadata.labels, metadata.annotations].some((marks) => !isMap(marks ?? {}))) {
    throw invalid(`the labels and annotations of a ${rule.kind} must be maps`);
  }
  if (!rule.namespaced) metadata.namespace = undefined;
  else if (!metadata.namespace) metadata.namespace = parent.metadata.namespace;
  let item = withMarks({ ...child, metadata } as Item, "annotations", { [lastApplied]: undefined });
  if (isDecorator(imported)) item = withMarks(item, "annotations", { [decoratedBy]: imported.object.metadata.name });
  if (imported.generateSelector) {
    const { uid } = parent.metadata;
    if ((item.metadata.labels?.[uidLabel] ?? uid) !== uid) {
      throw invalid(`the label controller-uid of a ${rule.kind} is not the parent's UID`);
    }
    item = withMarks(item, "labels", { [uidLabel]: uid });
  }
  return { rule, item };
}
