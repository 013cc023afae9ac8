/** A stand-in for the host, for unit tests that run on Node.js. */

import { Context, type Host, type HttpRequest, type Lookup, type Phase, type RejectedWrite } from "./context.js";
import type { ServedKind, ServerVersion } from "./context.js";
import { findConverter } from "./conversion.js";
import { copy, hasMembers } from "./json.js";
import { sameObjects, type Desired, type Kind, type LabelSelector, type Resource } from "./kind.js";
import { Packed } from "./packed.js";
import { describe, findController, load, type Source } from "./plugin.js";
import { failure, isPending, neverSettles, Retry, type Output } from "./response.js";
import { shown } from "./shown.js";
import { decode, encode } from "./utf8.js";
import { findWebhook, runDefault, runValidate, type Admission, type Findings, type User } from "./webhook.js";

export type { Output };

/** By default an empty cluster, an empty config, the active phase and the start of 1970. */
export interface FakeOptions {
  /** The parent's observed children. */
  children?: Desired[];
  /** What reads can find. */
  objects?: Desired[];
  rejected?: RejectedWrite[];
  config?: object;
  phase?: Phase;
  now?: Date;
  /** Answers `Context.fetch`. */
  http?: (request: HttpRequest) => { status: number; headers?: Record<string, string>; body?: string | Uint8Array };
  /** The default is 1.34. */
  version?: Omit<ServerVersion, "gitVersion"> & Partial<ServerVersion>;
  /** What the cluster serves. */
  kinds?: ServedKind[];
  /** The packed files, by path. */
  packed?: Record<string, string | Uint8Array>;
}

/** By default a create, or with `oldObject` an update, by a user with no name. */
export interface FakeWrite {
  operation?: Admission["operation"];
  oldObject?: Desired;
  user?: Partial<User>;
  dryRun?: boolean;
}

/** Node.js hashes on other threads, so a promise that is only slow cannot be told from one that is stuck. */
const patienceMs = 2000;

const placeholders = {
  "tls.crt": btoa("fake certificate"),
  "tls.key": btoa("fake key"),
  "ca.crt": btoa("fake certificate"),
};

export class Fake {
  readonly #options: FakeOptions;

  constructor(options: FakeOptions = {}) {
    this.#options = options;
  }

  /** One pass of a controller over a parent. As in the host, an undeclared kind cannot be read. */
  run(plugin: Source, controller: string, parent: Desired): Output {
    const output = this.#start(plugin, controller, parent);
    if (!isPending(output)) return output;
    output.then(undefined, () => undefined);
    return failure(new TypeError("the handler is async, so test it with runAsync"));
  }

  /** Like `run`, for a handler that may be `async`. */
  async runAsync(plugin: Source, controller: string, parent: Desired): Promise<Output> {
    return patiently(this.#start(plugin, controller, parent)).catch(failure);
  }

  /** What the webhook of this kind finds. It rejects if the call fails. */
  async validate(plugin: Source, kind: Kind, object: Desired, write: FakeWrite = {}): Promise<Required<Findings>> {
    const [found, request, host] = this.#admission(plugin, kind, object, write);
    if (request.operation === "DELETE" && found?.validate && !found.onDelete) return { errors: [], warnings: [] };
    return patiently(runValidate(found, request, host));
  }

  /** A copy of the object, with its defaults. It rejects if the call fails. */
  async default<T>(plugin: Source, kind: Kind<T>, object: Desired, write: FakeWrite = {}): Promise<Resource<T>> {
    return (await patiently(runDefault(...this.#admission(plugin, kind, object, write)))).object as Resource<T>;
  }

  /** A copy of the object in another version, by way of the hub. It rejects if a call fails. */
  async convert<T>(plugin: Source, from: Kind, to: Kind<T>, object: Desired): Promise<Resource<T>> {
    const { conversions } = load(plugin, this.#options.config ?? {}, fakePacked(this.#options));
    const hub = conversions?.find((one) => sameObjects(one.hub, to))?.hub ?? to;
    let converted = objectOf(from, object);
    for (const { apiVersion } of [hub, to]) {
      if ([apiVersion, to.apiVersion].includes(converted.apiVersion)) continue;
      converted = await patiently(findConverter(conversions, from.kind, converted.apiVersion, apiVersion)(converted));
    }
    return converted as Resource<T>;
  }

  #admission(plugin: Source, kind: Kind, written: Desired, write: FakeWrite) {
    const { config = {}, now = new Date(0) } = this.#options;
    const { operation = write.oldObject ? "UPDATE" : "CREATE", dryRun = false } = write;
    const object = objectOf(kind, written);
    const oldObject = operation === "CREATE" ? null : objectOf(kind, write.oldObject ?? written);
    const user = { username: "", uid: "", groups: [], extra: {}, ...write.user };
    const request = { ...kind, object, oldObject, operation, user, dryRun, config, nowMs: now.getTime() };

    const { webhooks, controllers } = load(plugin, config, fakePacked(this.#options));
    const found = findWebhook(webhooks, kind);
    const shared = controllers.flatMap(({ declared }) => (sameObjects(declared.parent, kind) && declared.reads) || []);
    const host = fakeHost(
      this.#options,
      { reads: [...(found?.reads ?? []), ...shared.reverse()] },
      object.metadata.namespace,
    );
    return [found, request, host] as const;
  }

  #start(plugin: Source, controller: string, parent: Desired): Output | PromiseLike<Output> {
    const { config = {}, phase = "active", now = new Date(0) } = this.#options;
    try {
      const found = findController(plugin, config, fakePacked(this.#options), controller);
      const host = fakeHost(this.#options, found.declared, (parent as Partial<Resource>).metadata?.namespace);
      return found.run(parent, new Context(host, config, phase, now));
    } catch (error) {
      return failure(error);
    }
  }

  /** What the plugin describes for this config. */
  manifest(plugin: Source): unknown {
    return JSON.parse(JSON.stringify(describe(plugin, this.#options.config ?? {}, fakePacked(this.#options))));
  }
}

async function patiently<T>(value: T | PromiseLike<T>): Promise<T> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const stuck = new Promise<never>((_, reject) => {
    timer = setTimeout(() => {
      reject(neverSettles());
    }, patienceMs);
  });
  try {
    return await Promise.race([value, stuck]);
  } finally {
    clearTimeout(timer);
  }
}

function objectOf({ apiVersion, kind }: Kind, object: Desired): Resource {
  return copy({ metadata: {}, ...object, apiVersion, kind }) as Resource;
}

const bytesOf = (content: string | Uint8Array) => (typeof content === "string" ? encode(content) : content);

function fakePacked({ packed = {} }: FakeOptions): Packed {
  const files = new Map(Object.entries(packed).map(([path, content]) => [path, bytesOf(content)]));
  return new Packed({ paths: () => [...files.keys()].sort(), read: (path) => files.get(path) });
}

function fakeHost(
  options: FakeOptions,
  declared: { children?: Kind[]; reads?: Kind[] },
  parentNamespace: string | undefined,
): Host {
  function find(objects: Desired[] | undefined, kinds: Kind[] | undefined, query: Lookup): Resource[] {
    const isWanted = ({ apiVersion, kind }: Kind) => apiVersion === query.apiVersion && kind === query.kind;
    const access = kinds?.find(isWanted);
    if (!access) throw new Retry("NotGranted", `the controller does not declare ${query.kind}`);
    const namespace = query.namespace?.length ? query.namespace : access.anyNamespace ? undefined : parentNamespace;
    const terms = query.fieldSelector?.split(",").filter((term) => term.trim()) ?? [];
    if (terms.some((term) => !term.includes("="))) {
      throw new Retry("InvalidQuery", "each term of a fieldSelector is PATH=VALUE or PATH!=VALUE");
    }
    const key = ({ metadata }: Resource) => `${metadata.namespace ?? ""} ${metadata.name}`;
    const found = ((objects ?? []) as Resource[])
      .filter(isWanted)
      .filter(({ metadata }) => namespace === undefined || (metadata.namespace ?? namespace) === namespace)
      .filter(({ metadata }) => (query.name ?? metadata.name) === metadata.name)
      .filter(({ metadata }) => labelsMatch(query.labelSelector ?? {}, new Map(Object.entries(metadata.labels ?? {}))))
      .filter((object) => terms.every((term) => fieldMatches(term, object)))
      .sort((a, b) => (key(a) < key(b) ? -1 : 1));
    return shown(access, found);
  }
  return {
    children: (apiVersion, kind) => find(options.children, declared.children, { apiVersion, kind }),
    read: (query) => find(options.objects, declared.reads, query),
    rejectedWrites: () => options.rejected ?? [],
    fetch(request) {
      if (!options.http) throw new Retry("HttpFailed", "HTTP-request-denied");
      const { status, headers = {}, body = "" } = options.http(request);
      const bytes = bytesOf(body);
      return { status, headers, body: bytes, text: () => decode(bytes) };
    },
    serverVersion() {
      const {
        major,
        minor,
        gitVersion = `v${[major, minor, 0].join(".")}`,
      } = options.version ?? { major: 1, minor: 34 };
      return { major, minor, gitVersion };
    },
    kinds: (apiVersion) => (options.kinds ?? []).filter((served) => !apiVersion || served.apiVersion === apiVersion),
    renew: ({ current }) => current ?? { ...placeholders },
    packed: fakePacked(options),
  };
}

function labelsMatch({ matchLabels = {}, matchExpressions = [] }: LabelSelector, labels: Map<string, string>): boolean {
  return (
    Object.entries(matchLabels).every(([key, value]) => labels.get(key) === value) &&
    matchExpressions.every(({ key, operator, values = [] }) => {
      const isIn = values.some((value) => value === labels.get(key));
      return { In: isIn, NotIn: !isIn, Exists: labels.has(key), DoesNotExist: !labels.has(key) }[operator];
    })
  );
}

function fieldMatches(term: string, object: unknown): boolean {
  const [, path = "", operator, wanted = ""] = /^(.*?)(!=|==?)(.*)$/.exec(term) ?? [];
  const member = (at: unknown, key: string): unknown =>
    hasMembers(at) && !Array.isArray(at) ? new Map(Object.entries(at)).get(key) : undefined;
  const value = path.trim().split(".").reduce(member, object);
  const text = hasMembers(value)
    ? JSON.stringify(value)
    : ((value as string | number | boolean | null) ?? "").toString();
  return (text === wanted) !== (operator === "!=");
}
