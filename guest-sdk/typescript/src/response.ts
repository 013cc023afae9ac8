import type { Desired, Resource, Verb } from "./kind.js";

/**
 * Why a pass is not done. Thrown, it leaves children and status as they are.
 * The reason is one CamelCase word. The message shows in the parent's status, so keep secrets out of it.
 */
export abstract class Problem extends Error {
  abstract readonly outcome: "waiting" | "retry" | "stalled";
  readonly reason: string;
  readonly requeueAfterMs: number | undefined;

  constructor(reason: string, message: string, options?: { requeueAfterMs?: number | undefined }) {
    super(message);
    this.reason = reason;
    this.requeueAfterMs = options?.requeueAfterMs;
  }
}

/** Not ready yet; the parent runs again on a change. */
export class Waiting extends Problem {
  readonly outcome = "waiting";
}

/** A passing failure; the parent runs again with back-off, unless `requeueAfterMs` is given. */
export class Retry extends Problem {
  readonly outcome = "retry";
}

/** Only a person can fix it; the parent runs again on a change. */
export class Stalled extends Problem {
  readonly outcome = "stalled";
}

export type Update = "apply" | "recreate" | "create-only" | "merge" | "keep";

/** The settings that reach the host as a child's `options`. */
export interface ExtraOptions {
  /** A named Job or Pod runs once for each content. Once cleaned up, it is observed as a stand-in with no `spec`. */
  runOnce?: boolean;
  /** It may be created while the parent is being deleted, which then waits until it is healthy. */
  duringTeardown?: boolean;
  /** The nulls in a custom resource are stored. */
  keepNulls?: boolean;
  /** For a generated Secret: the children, as `KIND/NAME` or `KIND`, that are useless with any other. */
  guards?: readonly string[];
  /** The children of a group change `maxUnavailable` at a time, in list order. The default is 1. */
  rolling?: { group: string; maxUnavailable?: number };
}

export interface ChildOptions extends ExtraOptions {
  /** How it is treated once it exists. The default is `apply`. */
  update?: Update;
  /** It is written once every child of a lower wave is healthy, and deleted before them. */
  wave?: number;
  /** It is never deleted, and a later parent of the same name takes it back. */
  retain?: boolean;
  /** JSON pointers that are set at creation and then left to others, such as an autoscaler. */
  yielded?: string[];
}

/** A desired child, with how it is to be managed. */
export class Child {
  readonly object: Desired;
  readonly update: Update;
  readonly wave: number;
  readonly retain: boolean;
  readonly yielded: string[];
  /** Those that are set. With none it is absent. */
  declare readonly options?: ExtraOptions;

  constructor(
    object: Desired,
    { update = "apply", wave = 0, retain = false, yielded = [], ...extra }: ChildOptions = {},
  ) {
    this.object = object;
    this.update = update;
    this.wave = wave;
    this.retain = retain;
    this.yielded = yielded;
    const options = thoseSet(extra);
    if (Object.keys(options).length > 0) this.options = options;
  }
}

function thoseSet({ runOnce, duringTeardown, keepNulls, guards, rolling }: ExtraOptions): ExtraOptions {
  const options: ExtraOptions = {};
  if (runOnce) options.runOnce = true;
  if (duringTeardown) options.duringTeardown = true;
  if (keepNulls) options.keepNulls = true;
  if (guards?.length) options.guards = guards;
  if (rolling) options.rolling = { group: rolling.group, maxUnavailable: rolling.maxUnavailable ?? 1 };
  return options;
}

/** A child with options. Its namespace defaults to the parent's. A `Child` keeps the options that are not given. */
export function child(object: Desired | Child, options: ChildOptions): Child {
  if (!(object instanceof Child)) return new Child(object, options);
  const { update, wave, retain, yielded } = object;
  return new Child(object.object, { update, wave, retain, yielded, ...object.options, ...options });
}

/** An observed child that stays as it is. */
export function keep({ apiVersion, kind, metadata: { name, namespace } }: Resource): Child {
  return new Child({ apiVersion, kind, metadata: { name, namespace } }, { update: "keep" });
}

/** The target of a write. Only the creation of an object needs no `uid`. */
export interface Reference {
  apiVersion: string;
  kind: string;
  namespace?: string | undefined;
  name: string;
  uid?: string | undefined;
}

/** Names this object, and never a later one of the same name. */
export function referenceTo({ apiVersion, kind, metadata: { namespace, name, uid } }: Resource): Reference {
  return { apiVersion, kind, namespace, name, uid };
}

/** A write that the controller declared in its `writes`. */
export interface Write {
  verb: Verb;
  /** Without this key, the write goes to the parent. */
  target?: Reference;
  subresource?: string;
  /** The default is `{}`, which suits `delete`. */
  body?: object;
}

/** A Kubernetes Event on the parent. One that the previous pass also returned is not sent again. */
export interface Event {
  reason: string;
  message: string;
  warning?: boolean;
}

/** What a pass asks for. All of it is carried out whatever the outcome. */
export interface Response<Status = object> {
  /** Every child that the parent should have; any other is deleted. Without it they stay as they are. */
  children?: readonly (Desired | Child)[] | undefined;
  /** Replaces the plugin's fields of the parent's status. Without it they stay as they are. */
  status?: Status | undefined;
  writes?: readonly Write[] | undefined;
  events?: readonly Event[] | undefined;
  /** Without it the pass is done. */
  outcome?: Problem | undefined;
  requeueAfterMs?: number | undefined;
}

/** The response that the host gets. */
export interface Output {
  outcome: "done" | Problem["outcome"];
  reason: string;
  message: string;
  children: Child[] | undefined;
  status: unknown;
  writes: readonly Write[];
  events: readonly Event[];
  requeueAfterMs: number | undefined;
}

const responseKeys = ["children", "status", "writes", "events", "outcome", "requeueAfterMs"];

/** The build does not check types, so the slips that would otherwise pass for "done" are caught here. */
function check(response: unknown): void {
  if (typeof response !== "object" || response === null || Array.isArray(response)) {
    throw new TypeError("a handler must return an object such as { children: [...] }");
  }
  const unknown = Object.keys(response).find((key) => !responseKeys.includes(key));
  if (unknown !== undefined) throw new TypeError(`a response has no "${unknown}", only ${responseKeys.join(", ")}`);
  const { outcome, writes, children, status } = response as Response;
  if ([status, ...(children ?? [])].some(isPending))
    throw new TypeError("a child or the status is a promise; await it");
  if (outcome && !(outcome instanceof Problem)) throw new TypeError("outcome must be a Waiting, Retry or Stalled");
  if (writes?.some((write) => "target" in write && !write.target)) {
    throw new TypeError("a write's target is undefined; leave the key out to write to the parent");
  }
}

export function outputOf(response: Response<unknown>): Output {
  check(response);
  const { outcome, children, status, writes = [], events = [] } = response;
  const delays = [response.requeueAfterMs, outcome?.requeueAfterMs].filter((delay) => delay !== undefined);
  return {
    outcome: outcome?.outcome ?? "done",
    reason: outcome?.reason ?? "",
    message: outcome?.message ?? "",
    children: children?.map((item) => (item instanceof Child ? item : new Child(item))),
    status,
    writes,
    events,
    requeueAfterMs: delays.length > 0 ? Math.min(...delays) : undefined,
  };
}

export function isPending<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  return typeof (value as Partial<PromiseLike<T>> | null | undefined)?.then === "function";
}

/** Goes on at once where it can, so that a plugin with no `async` needs no polyfill of promises. */
export function after<T, U>(value: T | PromiseLike<T>, next: (value: T) => U): U | PromiseLike<U> {
  return isPending(value) ? value.then(next) : next(value);
}

export function neverSettles(): Error {
  return new Error("the handler's promise never settles; time stands still in a call, so wait with requeueAfterMs");
}

export function failure(error: unknown): Output {
  if (error instanceof Problem) return outputOf({ outcome: error });
  console.error(error);
  return outputOf({ outcome: new Retry("ReconcileFailed", String(error)) });
}
