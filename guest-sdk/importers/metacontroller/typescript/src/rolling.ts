// RollingInPlace and RollingRecreate: children move to the parent's latest revision one at a time.

import type { Child } from "windlass-sdk";
import type { Answer, Wanted } from "./answer.js";
import type { Pass } from "./hooks.js";
import { at, contentOf, listOf, same, withMarks, type Fields, type Item } from "./objects.js";
import { asOf, digest, fieldsOf, inherited, record, stored, type Revision } from "./revisions.js";

/** Tells a member that has been given its content from one that has yet to be. */
const contentMark = "metacontroller.windlass.dev/content";

const markOf = (item: Item | undefined) => item?.metadata.annotations?.[contentMark];
const label = ({ item }: Wanted) => `${item.kind} ${item.metadata.name ?? ""}`;

/** Changes `latest` to what is wanted now, and returns the record, which is a child too. */
export async function roll(
  pass: Pass,
  latest: Answer,
  live: Map<string, Item>,
  ask: (parent: Item) => Promise<Answer>,
): Promise<Child> {
  const { imported, parent } = pass;
  const members = new Map([...latest.children].filter(([, one]) => one.rule.rolling && one.item.metadata.name));
  const current = new Set<string>();
  const behind = new Map<string, Wanted>();
  const earlier: Revision[] = [];
  for (const revision of stored(pass) ?? unclaimed(inherited(pass), live)) {
    const ids = revision.members.filter((id) => members.has(id) && !current.has(id) && !behind.has(id));
    const then = asOf(parent, revision.fields, imported.fieldPaths);
    const answer = ids.length === 0 || same(then, parent) ? latest : await ask(then);
    latest.finalized &&= answer.finalized;
    latest.resyncAfterSeconds = Math.min(latest.resyncAfterSeconds, answer.resyncAfterSeconds);
    for (const id of ids) {
      const [old, next] = [answer.children.get(id), members.get(id)];
      if (old && next && old !== next && !same(contentOf(old.item), contentOf(next.item))) behind.set(id, old);
      else current.add(id);
    }
    earlier.push({ fields: revision.fields, members: ids.filter((id) => behind.has(id)) });
  }

  let obstacle: string | undefined;
  for (const [id, member] of members) {
    const existing = live.get(id);
    const given = marked(behind.get(id) ?? member, existing);
    if (!behind.has(id) && (!existing || markOf(existing) === markOf(given.item))) current.add(id);
    if (current.has(id)) obstacle ??= obstacleIn(given, existing);
    latest.children.set(id, { ...given, isHeld: !current.has(id) && !behind.has(id) });
  }

  // The next member gets its content only once the record says so, or a failed write could send it back.
  const [id, next] = [...members].find(([id]) => !current.has(id)) ?? [];
  const moved = !obstacle && pass.context.phase === "active" ? id : undefined;
  const fields = fieldsOf(parent, imported.fieldPaths);
  if (!next) setUpdated(latest, "True", "OnLatestRevision", `latest revision: ${digest(fields)}`);
  else if (obstacle) setUpdated(latest, "False", "RolloutWaiting", obstacle);
  else setUpdated(latest, "False", "RolloutProgressing", `updating ${label(next)}`);
  const revisions = [
    { fields, members: [...members.keys()].filter((id) => current.has(id) || id === moved).sort() },
    ...earlier.map((one) => ({ ...one, members: one.members.filter((id) => id !== moved) })),
  ];
  return record(pass, revisions, [...members.values()][0]?.item);
}

/** Metacontroller's record says nothing of a member that has been marked since. */
function unclaimed(revisions: Revision[], live: Map<string, Item>): Revision[] {
  return revisions.map((one) => ({ ...one, members: one.members.filter((id) => !markOf(live.get(id))) }));
}

/** A member that the hook returns as it came keeps its mark, or it would be replaced for ever. */
function marked({ rule, item }: Wanted, existing: Item | undefined): Wanted {
  const isEcho = existing && same(contentOf(existing), contentOf(item));
  const mark = (isEcho ? markOf(existing) : undefined) ?? digest(contentOf(item));
  return { rule, item: withMarks(item, "annotations", { [contentMark]: mark }) };
}

/** Why the update cannot go past this member yet. */
function obstacleIn(member: Wanted, existing: Item | undefined): string | undefined {
  const child = `child ${label(member)}`;
  if (!existing || existing.metadata.deletionTimestamp) return `missing ${child}`;
  if (markOf(existing) !== markOf(member.item)) return `${child} is not updated yet`;
  const seen = at(existing, "status.observedGeneration");
  const isUnseen = typeof seen === "number" && seen > 0 && seen < (existing.metadata.generation ?? 0);
  if (member.rule.update === "apply" && isUnseen) return `${child} has not observed its latest spec`;
  const conditions = listOf(at(existing, "status.conditions"));
  const failed = member.rule.checks.find((check) => {
    const condition = conditions.find((one) => at(one, "type") === check.type);
    return Object.entries(check).some(([field, value]) => at(condition, field) !== value);
  });
  return failed && `${child} fails the status check of its condition ${failed.type}`;
}

function setUpdated(answer: Answer, status: string, reason: string, message: string): void {
  const updated: Fields = { type: "Updated", status, reason, message };
  const others = listOf(answer.status?.conditions).filter((one) => at(one, "type") !== "Updated");
  answer.status = { ...answer.status, conditions: [...others, updated] };
}
