import { Context, type Host } from "./context.js";
import { copy } from "./json.js";
import type { Kind, Resource } from "./kind.js";
import { after, Stalled } from "./response.js";
import { checkShape } from "./shape.js";

/** Who makes a write. */
export interface User {
  username: string;
  uid: string;
  groups: string[];
  extra: Record<string, string[]>;
}

/** The write that a webhook is asked about, and what it may look up. */
export interface Admission<T = unknown, Config = unknown> extends Pick<
  Context<Config>,
  "config" | "now" | "packed" | "get" | "read"
> {
  operation: "CREATE" | "UPDATE" | "DELETE";
  /** The stored object, unless this is a create. */
  oldObject: Resource<T> | undefined;
  user: User;
  dryRun: boolean;
}

export interface FieldError {
  /** Such as `spec.ports[0].name`. Without it the error is about the whole object. */
  field?: string;
  message: string;
}

/** Any error refuses the write. Warnings are shown to the user either way. */
export interface Findings {
  errors?: readonly FieldError[];
  warnings?: readonly string[];
}

interface WebhookOptions<T, Config> {
  /** If it came from `customResource`, the plugin installs its CRD. Other versions are converted to this one. */
  kind: Kind<T>;
  /** Kinds that it may look up, besides the `reads` of the controllers whose parent is this kind. */
  reads?: Kind[];
  /** Sets defaults by changing the object. */
  default?: (object: Resource<NoInfer<T>>, admission: Admission<NoInfer<T>, Config>) => unknown;
  /** An exception is a failure of the call, not a verdict. */
  validate?: (
    object: Resource<NoInfer<T>>,
    admission: Admission<NoInfer<T>, Config>,
  ) => Findings | undefined | PromiseLike<Findings | undefined>;
  /** `validate` is called for deletes too. */
  onDelete?: boolean;
}

/** A webhook of any kind, from `webhook`. */
export type Webhook = Readonly<WebhookOptions<unknown, unknown>>;

/** Validates or defaults the writes of one kind. */
export function webhook<T, Config = unknown>(options: WebhookOptions<T, Config>): Webhook {
  return options as Webhook;
}

/** What the host sends to `validate` and `default`. */
export interface AdmissionRequest extends Pick<Admission, "operation" | "user" | "dryRun" | "config"> {
  apiVersion: string;
  kind: string;
  object: Resource;
  oldObject: Resource | null;
  nowMs: number;
}

export function findWebhook(webhooks: Webhook[] = [], { apiVersion, kind }: Kind): Webhook | undefined {
  return webhooks.find((one) => one.kind.apiVersion === apiVersion && one.kind.kind === kind);
}

function call(found: Webhook | undefined, name: "validate" | "default", request: AdmissionRequest, host: Host) {
  const { apiVersion, kind, object, oldObject, operation, user, dryRun, config, nowMs } = request;
  if (!found?.[name]) throw new Stalled("NoWebhook", `the plugin has no ${name} for ${apiVersion} ${kind}`);
  // The old object is not checked, or one that no longer fits could never be mended.
  checkShape(found.kind, object);
  const context = new Context(host, config, "active", new Date(nowMs));
  const { now, packed } = context;
  const [get, read] = [context.get.bind(context), context.read.bind(context)];
  const admission = { operation, oldObject: oldObject ?? undefined, user, dryRun, config, now, packed, get, read };
  return found[name](object, admission);
}

export function runValidate(found: Webhook | undefined, request: AdmissionRequest, host: Host) {
  return after(call(found, "validate", request, host), findingsOf);
}

/** The build does not check types, so the slips that would otherwise allow a write are caught here. */
function findingsOf(returned: unknown = {}): Required<Findings> {
  const isObject = typeof returned === "object" && returned !== null && !Array.isArray(returned);
  if (!isObject || returned instanceof Error || Object.keys(returned).some((key) => !/^(errors|warnings)$/.test(key))) {
    throw new TypeError("validate must return { errors, warnings }, or nothing");
  }
  const { errors = [], warnings = [] } = returned as Findings;
  return { errors, warnings };
}

export function runDefault(found: Webhook | undefined, request: AdmissionRequest, host: Host) {
  const { object } = request;
  const unchanged = copy(object);
  return after(call(found, "default", request, host), (returned) => {
    const isAnother = typeof returned === "object" && returned !== null && returned !== object;
    if (isAnother && "apiVersion" in returned && "metadata" in returned) {
      throw new TypeError("default must change the object that it is given, not return another");
    }
    return { object, unchanged };
  });
}
