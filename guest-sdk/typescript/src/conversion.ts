import type { Kind, ObjectMeta, Resource } from "./kind.js";
import { after, Stalled } from "./response.js";
import { checkShape } from "./shape.js";

/** An object in its new version. A status, labels or annotations that are left out stay as they were. */
export type Converted<T> = T & { metadata?: Pick<ObjectMeta, "labels" | "annotations"> };

type Converter<From, To> = (object: Resource<From>) => Converted<To> | PromiseLike<Converted<To>>;

interface ConversionOptions<T, Hub> {
  version: Kind<T>;
  /** The version that all others of the kind are converted to and from. */
  hub: Kind<Hub>;
  toHub: Converter<NoInfer<T>, NoInfer<Hub>>;
  fromHub: Converter<NoInfer<Hub>, NoInfer<T>>;
}

/** A conversion of any kind, from `conversion`. */
export type Conversion = Readonly<ConversionOptions<unknown, unknown>>;

/** Converts between one version of a kind and its hub. The plugin installs both in one CRD. */
export function conversion<T, Hub>(options: ConversionOptions<T, Hub>): Conversion {
  return options as Conversion;
}

/** `from` and `to` are apiVersions, and one of them is the hub's. */
export function findConverter(conversions: Conversion[] = [], kind: string, from: string, to: string) {
  const directions = conversions.flatMap(({ version, hub, toHub, fromHub }) => [
    { source: version, target: hub, convert: toHub },
    { source: hub, target: version, convert: fromHub },
  ]);
  const found = directions.find(
    ({ source, target }) => source.kind === kind && source.apiVersion === from && target.apiVersion === to,
  );
  if (!found) throw new Stalled("NoWebhook", `the plugin does not convert ${kind} from ${from} to ${to}`);
  return (object: Resource) => {
    checkShape(found.source, object);
    return after(found.convert(object), (converted) => completed(object, converted, to));
  };
}

function completed(original: Resource<{ status?: unknown }>, returned: unknown, apiVersion: string): Resource {
  // The build does not check types, and a bare spec would leave the old one in place.
  if (typeof returned !== "object" || returned === null || ("spec" in original && !("spec" in returned))) {
    throw new TypeError("a converter must return an object such as { spec: {...} }");
  }
  const { metadata, status = original.status } = returned as Converted<{ status?: unknown }>;
  const identity = { apiVersion, kind: original.kind, metadata: { ...original.metadata, ...metadata } };
  return { ...returned, ...identity, ...(status !== undefined && { status }) };
}
