// One sync or finalize, as a response for the host.

import { child, keep, Stalled, Waiting, type Child, type Resource, type Response } from "windlass-sdk";
import { ask, lastApplied, type Wanted } from "./answer.js";
import { type Pass } from "./hooks.js";
import { at, contentOf, idOf, isMap, listOf, mapOf, mergePatch, uidLabel, withMarks } from "./objects.js";
import type { Group, Item } from "./objects.js";
import { legacyFinalizer, metadataWrites, parentChanges } from "./parent.js";
import { isDecorator } from "./plan.js";
import { roll } from "./rolling.js";

export async function run(pass: Pass): Promise<Response> {
  const { imported, parent, context } = pass;
  const { finalizers = [], deletionTimestamp } = parent.metadata;
  const isHeld = finalizers.some((name) => name.startsWith("windlass.dev/") && name.endsWith(`.${imported.spec.name}`));
  const isOwed = isHeld || finalizers.includes(legacyFinalizer(pass));
  const isActive = context.phase === "active";
  // The host lets go of a detached parent's children, and the garbage collector would then miss them.
  const atEnd = context.phase === "detached" && deletionTimestamp ? [] : undefined;
  const hook = isActive ? imported.hooks.sync : imported.hooks.finalize;
  if (!hook || (context.phase === "detached" && !isOwed))
    return { children: atEnd, writes: metadataWrites(pass, {}, true) };

  checkSelector(pass);
  const isStandIn = (item: Item) => item.metadata.annotations?.["windlass.dev/cleaned-up"] === "true";
  const observed = imported.children.map((rule): Group => {
    return [rule, (context.children(rule) as Item[]).filter((item) => !isStandIn(item))];
  });
  const live = new Map(observed.flatMap(([, items]) => items.map((item) => [idOf(item), item] as const)));
  const answer = await ask(pass, hook, parent, observed);
  const isCollected = finalizers.includes("foregroundDeletion") || finalizers.includes("orphan");
  const manages = !deletionTimestamp || (isOwed && !isCollected);
  const rolls = manages && imported.children.some((rule) => rule.rolling);
  const record = rolls ? [await roll(pass, answer, live, (then) => ask(pass, hook, then, observed))] : [];

  const isDone = isActive || answer.finalized || !isOwed;
  const mayCreate = context.phase === "deleting" && isHeld;
  const children = [...answer.children].map(([id, wanted]) => toChild(wanted, live.get(id), mayCreate));
  if (isActive || !isDone) children.push(...record);
  const [, absent] = [...answer.children].find(([id]) => manages && !mayCreate && !live.has(id)) ?? [];
  return {
    ...parentChanges(pass, answer, isDone, isDone && !isActive && isOwed),
    children: deletionTimestamp && isDone ? atEnd : manages ? children : undefined,
    outcome: isDone ? undefined : unfinished(absent),
    requeueAfterMs: Number.isFinite(answer.resyncAfterSeconds) ? answer.resyncAfterSeconds * 1000 : undefined,
  };
}

function checkSelector({ imported, parent, context }: Pass): void {
  if (isDecorator(imported) || imported.generateSelector || context.phase !== "active") return;
  const { matchLabels, matchExpressions } = mapOf(at(parent, "spec.selector"));
  if (Object.keys(mapOf(matchLabels)).length + listOf(matchExpressions).length > 0) return;
  throw new Stalled("NoSelector", "without generateSelector, spec.selector needs matchLabels or matchExpressions");
}

function unfinished(absent: Wanted | undefined): Waiting | Stalled {
  if (!absent) return new Waiting("Finalizing", "the finalize hook has not answered finalized yet");
  const what = `${absent.item.kind} ${absent.item.metadata.name ?? ""}`;
  return new Stalled("CannotCreate", `the finalize hook wants ${what}, but no child can be created for this parent`);
}

function toChild({ rule, item, isHeld }: Wanted, existing: Item | undefined, isTeardown: boolean): Child {
  const options = { update: rule.update, yielded: rule.update === "recreate" ? [`/metadata/labels/${uidLabel}`] : [] };
  if (!existing) return child(item, { ...options, duringTeardown: isTeardown && !!item.metadata.name });
  if (isHeld) return keep(existing as Resource);
  const { [lastApplied]: applied, "windlass.dev/hash": hash } = existing.metadata.annotations ?? {};
  if (rule.update !== "apply" || applied === undefined || !hash) return child(item, options);
  // The host has taken over the fields that the hook returns. Those that only Metacontroller applied go now.
  const patch = mergePatch(contentOf(parsed(applied) ?? item), contentOf(item));
  const { name, namespace } = item.metadata;
  const metadata = { ...mapOf(patch.metadata), name, namespace };
  const named = { ...patch, apiVersion: item.apiVersion, kind: item.kind, metadata } as Item;
  return child(withMarks(named, "annotations", { [lastApplied]: null }), { update: "merge" });
}

function parsed(text: string): Item | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isMap(value) && isMap(value.metadata) ? (value as Item) : undefined;
  } catch {
    return undefined;
  }
}
