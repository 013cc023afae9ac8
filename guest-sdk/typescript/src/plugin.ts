import type { Context, Phase } from "./context.js";
import type { Conversion } from "./conversion.js";
import { sameObjects, type Kind, type LabelSelector, type Resource } from "./kind.js";
import type { Packed } from "./packed.js";
import { after, outputOf, Stalled, type Output, type Response } from "./response.js";
import { definitionOf } from "./versions.js";
import type { Webhook } from "./webhook.js";

type StatusOf<T> = T extends { status?: infer Status }
  ? unknown extends Status
    ? object
    : Status & { conditions?: object[] }
  : object;

/** Says what a parent should have. An exception leaves children and status as they are. */
export type Handler<T, Config> = (parent: Resource<T>, context: Context<Config>) => Response<StatusOf<T>>;

/** A handler that may be `async`. */
export type AsyncHandler<T, Config> = (
  parent: Resource<T>,
  context: Context<Config>,
) => Response<StatusOf<T>> | PromiseLike<Response<StatusOf<T>>>;

interface Declaration {
  /** A DNS label. It is stored on children, so keep it across versions. */
  name: string;
  parent: Kind;
  /** A parent matches all the selectors that are given. */
  labelSelector?: LabelSelector;
  annotationSelector?: LabelSelector;
  fieldSelector?: string;
  /** Kinds that it may return and observe as children. */
  children?: Kind[];
  /** Kinds that it may look up. */
  reads?: Kind[];
  /** Kinds that it may otherwise write, each with its `verbs`. */
  writes?: Kind[];
  /** Holds one even without `finalize`, so that children go in reverse wave order before the parent. */
  finalizer?: boolean;
  /** Who writes the status. The default is `managed` for a kind that the plugin defines, and otherwise `none`. */
  status?: "managed" | "guest" | "none";
  /** The longest time between passes over a parent. The default is ten hours. */
  resyncSeconds?: number;
  /** Parents in progress at once, 1 to 64. The default is 16. */
  concurrency?: number;
}

interface ControllerOptions<T, Config> extends Declaration {
  /** If it came from `customResource`, the plugin installs its CRD. */
  parent: Kind<T>;
  reconcile: AsyncHandler<NoInfer<T>, Config>;
  /** Holds a finalizer, and is called for a deleted or detached parent until it is done. */
  finalize?: AsyncHandler<NoInfer<T>, Config>;
  /** Handlers of single phases, in place of the default or of `finalize`. */
  on?: Partial<Record<Phase, AsyncHandler<NoInfer<T>, Config>>>;
}

/** A controller of any kind, from `controller`. */
export interface Controller {
  readonly declared: Declaration;
  readonly run: (parent: unknown, context: Context) => Output | PromiseLike<Output>;
}

/** Reconciles parents of one kind. */
export function controller<T, Config = unknown>(options: ControllerOptions<T, Config>): Controller {
  const { reconcile, finalize, on, ...declared } = options;
  const finalizer = declared.finalizer === true || finalize !== undefined;
  const hooks = { active: reconcile, deleting: finalize, detached: finalize, uninstalling: undefined };
  return {
    declared: { ...declared, finalizer },
    run(parent, context) {
      const { phase } = context;
      const handler = on?.[phase] ?? hooks[phase];
      if (handler) return after(handler(parent as Resource<T>, context as Context<Config>), outputOf);
      if (phase === "active") throw new Stalled("NoReconcile", "the controller has no reconcile function");
      return outputOf(phase === "detached" || (phase === "deleting" && finalizer) ? { children: [] } : {});
    },
  };
}

/** The controllers that share a `.wasm` file. */
export interface Plugin {
  name: string;
  version: string;
  description?: string;
  /** A JSON Schema that the operator's config must fit. */
  configSchema?: object;
  /** Origins, such as `https://example.com`, that `Context.fetch` calls. */
  http?: string[];
  /** `Context.fetch` calls the parent's own Services and Pods. Needs a grant. */
  childHttp?: boolean;
  /**
   * Installed besides those of parents, webhooks and conversions: kinds from `customResource`, or whole definitions.
   * The versions of a kind share a CRD, where those listed here come first.
   */
  crds?: object[];
  controllers: Controller[];
  webhooks?: Webhook[];
  /** One for each version of a kind but its hub. */
  conversions?: Conversion[];
}

/** Checks the plugin's type. */
export function plugin(definition: Plugin): Plugin {
  return definition;
}

export type Source = Plugin | ((config: never, packed: Packed) => Plugin);

export function load(source: Source, config: unknown, packed: Packed): Plugin {
  return typeof source === "function" ? source(config as never, packed) : source;
}

export function describe(source: Source, config: unknown, packed: Packed): object {
  const { controllers, crds = [], childHttp, webhooks = [], conversions = [], ...rest } = load(source, config, packed);
  const hubs = conversions.map(hubOf).filter(isFirstOf((a, b) => a.apiVersion === b.apiVersion && a.kind === b.kind));
  const parents = controllers.map(({ declared }) => declared.parent);
  const hooked = [...webhooks.map(({ kind }) => kind), ...conversions.flatMap(({ version, hub }) => [version, hub])];
  const declared = [...crds.filter(isKind), ...parents, ...hooked];
  const definitions = [...parents.filter(isDefined), ...crds, ...hooked.filter(isDefined)]
    .filter(isFirstOf((a, b) => a === b || (isKind(a) && isKind(b) && sameObjects(a, b))))
    .map((entry) => (isKind(entry) ? definitionOf(entry, declared, conversions) : entry));
  return {
    ...rest,
    childHttp: childHttp ? true : undefined,
    crds: [...new Set(definitions)],
    controllers: controllers.map(({ declared }) => entryOf(declared)),
    webhooks: webhooks.length > 0 ? webhooks.map(webhookEntryOf) : undefined,
    conversions: hubs.length > 0 ? hubs : undefined,
  };
}

const isKind = (entry: object): entry is Kind => "crd" in entry;
const isDefined = ({ crd }: Kind) => crd !== undefined;
const withoutCrds = (kinds?: Kind[]) => kinds?.map((kind) => ({ ...kind, crd: undefined, storage: undefined }));

function isFirstOf<T>(isSame: (a: T, b: T) => boolean) {
  return (item: T, index: number, all: T[]) => all.findIndex((other) => isSame(item, other)) === index;
}

function hubOf({ version, hub }: Conversion): Kind {
  if (!sameObjects(version, hub) || version.apiVersion === hub.apiVersion) {
    throw new Stalled("InvalidVersions", `${version.apiVersion} ${version.kind} needs another version as its hub`);
  }
  return { apiVersion: hub.apiVersion, kind: hub.kind };
}

function webhookEntryOf({ kind: { apiVersion, kind }, validate, default: defaults, onDelete, reads }: Webhook): object {
  return { apiVersion, kind, validate: !!validate, default: !!defaults, onDelete, reads: withoutCrds(reads) };
}

function entryOf(declared: Declaration): object {
  const { parent, labelSelector, annotationSelector, fieldSelector, children, reads, writes, ...rest } = declared;
  return {
    ...rest,
    parent: { apiVersion: parent.apiVersion, kind: parent.kind, labelSelector, annotationSelector, fieldSelector },
    children: withoutCrds(children),
    reads: withoutCrds(reads),
    writes: withoutCrds(writes),
  };
}

export function findController(source: Source, config: unknown, packed: Packed, name: string): Controller {
  const found = load(source, config, packed).controllers.find(({ declared }) => declared.name === name);
  if (!found) throw new Stalled("UnknownController", `the plugin has no controller ${name}`);
  return found;
}
