import type { Context, Phase } from "./context.js";
import type { Kind, LabelSelector, Resource } from "./kind.js";
import type { Packed } from "./packed.js";
import { isPending, outputOf, Stalled, type Output, type Response } from "./response.js";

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
      if (handler) {
        const response = handler(parent as Resource<T>, context as Context<Config>);
        return isPending(response) ? response.then(outputOf) : outputOf(response);
      }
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
  /** Installed besides those of the controllers' parents: kinds from `customResource`, or whole definitions. */
  crds?: object[];
  controllers: Controller[];
}

/** Checks the plugin's type. */
export function plugin(definition: Plugin): Plugin {
  return definition;
}

export type Source = Plugin | ((config: never, packed: Packed) => Plugin);

function load(source: Source, config: unknown, packed: Packed): Plugin {
  return typeof source === "function" ? source(config as never, packed) : source;
}

export function describe(source: Source, config: unknown, packed: Packed): object {
  const { controllers, crds = [], childHttp, ...rest } = load(source, config, packed);
  const parents = controllers.flatMap(({ declared }) => declared.parent.crd ?? []);
  const definitions = new Set([...parents, ...crds.map((crd) => ("crd" in crd ? crd.crd : crd))]);
  return {
    ...rest,
    childHttp: childHttp ? true : undefined,
    crds: [...definitions],
    controllers: controllers.map(({ declared }) => entryOf(declared)),
  };
}

function entryOf(declared: Declaration): object {
  const { parent, labelSelector, annotationSelector, fieldSelector, children, reads, writes, ...rest } = declared;
  const withoutCrds = (kinds?: Kind[]) => kinds?.map((kind) => ({ ...kind, crd: undefined }));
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
