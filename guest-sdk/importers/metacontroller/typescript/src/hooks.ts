// One call of a hook, and the checks of its answer.

import { Retry, Stalled, type Context, type HttpResponse } from "windlass-sdk";
import { isAbsent, isMap, type Fields, type Item } from "./objects.js";
import type { Hook, HookName, Imported } from "./plan.js";

export type Reply = Omit<HttpResponse, "body">;
export type Send = (hook: Hook, body: string) => Reply | Promise<Reply>;

/** What every step of a pass needs. */
export interface Pass {
  imported: Imported;
  parent: Item;
  context: Context;
  send: Send;
}

const shapes = {
  "an object": isMap,
  "a number": (value: unknown) => typeof value === "number",
  "true or false": (value: unknown) => typeof value === "boolean",
  "a list of objects": (value: unknown) => Array.isArray(value) && value.every((one) => one === null || isMap(one)),
  "a map of strings": (value: unknown) =>
    isMap(value) && Object.values(value).every((one) => one === null || typeof one === "string"),
};

export type Shape = Record<string, keyof typeof shapes>;

export const invalid = (message: string): Stalled => new Stalled("InvalidHookResponse", message);

/** The answer's fields that are in `shape`. */
export async function call(send: Send, name: HookName, hook: Hook, request: Fields, shape: Shape): Promise<Fields> {
  const reply = await send(hook, JSON.stringify(request));
  if (reply.status !== 200) {
    const seconds = reply.status === 429 ? Number(/^\d+$/.exec(reply.headers["retry-after"] ?? "")?.[0] ?? 0) : 0;
    const message = `the ${name} hook answered ${String(reply.status)}: ${reply.text().slice(0, 512)}`;
    throw new Retry("HookFailed", message, { requeueAfterMs: seconds * 1000 || undefined });
  }
  let answer: unknown;
  try {
    answer = reply.json();
  } catch {
    answer = undefined;
  }
  if (!isMap(answer)) throw new Retry("HookFailed", `the ${name} hook's answer is not a JSON object`);
  const known: Fields = {};
  for (const [field, value] of Object.entries(answer)) {
    const wanted = Object.hasOwn(shape, field) ? shape[field] : undefined;
    if (!wanted && hook.strict) throw invalid(`the ${name} hook's answer has the unknown field ${field}`);
    if (!wanted || isAbsent(value)) continue;
    if (!shapes[wanted](value)) throw invalid(`${field} in the ${name} hook's answer must be ${wanted}`);
    known[field] = value;
  }
  return known;
}
