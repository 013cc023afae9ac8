import { parse } from "./json.js";
import type { Kind, LabelSelector, Resource, Verb } from "./kind.js";
import type { Packed } from "./packed.js";
import { authority, certificate, password } from "./secrets.js";
import type { Certificate, CertificateOptions, Password, Renewal, SecretData } from "./secrets.js";

export type Phase = "active" | "deleting" | "detached" | "uninstalling";

/** With no namespace it covers the parent's, and the granted ones for an `anyNamespace` kind. */
export interface Query {
  namespace?: string | undefined;
  name?: string | undefined;
  labelSelector?: LabelSelector | undefined;
  /** Such as `spec.nodeName=,status.phase!=Failed`. */
  fieldSelector?: string | undefined;
  /** With `false`, a change of the answer does not run the parent again. */
  watch?: boolean | undefined;
}

/** A write of this parent's previous pass that failed. The reason is the API server's, such as `Invalid`. */
export interface RejectedWrite {
  apiVersion: string;
  kind: string;
  name: string;
  verb: Verb;
  reason: string;
  message: string;
}

export interface HttpRequest {
  url: string;
  method: string;
  headers: Record<string, string>;
  body: string | Uint8Array;
}

/** A whole response. Header names are in lower case, and repeated values are joined by commas. */
export interface HttpResponse {
  status: number;
  headers: Record<string, string>;
  body: Uint8Array;
  /** The body as UTF-8. It throws on anything else. */
  text(): string;
  json(): unknown;
}

export interface ServerVersion {
  major: number;
  minor: number;
  /** Such as `v1.34.1-gke.100`. */
  gitVersion: string;
}

export interface ServedKind {
  apiVersion: string;
  kind: string;
  plural: string;
  namespaced: boolean;
}

export type Lookup = Query & { apiVersion: string; kind: string };

/** The host, or a test's stand-in for it. */
export interface Host {
  children(apiVersion: string, kind: string): unknown[];
  read(query: Lookup): unknown[];
  rejectedWrites(): unknown[];
  fetch(request: HttpRequest): Omit<HttpResponse, "json">;
  serverVersion(): ServerVersion;
  /** An empty `apiVersion` is all of them. */
  kinds(apiVersion: string): ServedKind[];
  renew(request: Renewal): SecretData;
  packed: Packed;
}

/** The cluster, the config and the time, for one call. A read that the host refuses throws `Retry`. */
export class Context<Config = unknown> {
  readonly #host: Host;
  /** The operator's `spec.config` for this plugin. */
  readonly config: Config;
  readonly phase: Phase;
  /** It stands still for the whole call, as does `Date.now()`. */
  readonly now: Date;
  readonly packed: Packed;

  constructor(host: Host, config: Config, phase: Phase, now: Date) {
    this.#host = host;
    this.config = config;
    this.phase = phase;
    this.now = now;
    this.packed = host.packed;
  }

  /** This parent's children of one kind, terminating ones included, by namespace and name. */
  children<T>({ apiVersion, kind }: Kind<T>): Resource<T>[] {
    return this.#host.children(apiVersion, kind) as Resource<T>[];
  }

  /** This parent's child of that kind and name. */
  child<T>(kind: Kind<T>, name: string): Resource<T> | undefined {
    return this.children(kind).find((child) => child.metadata.name === name);
  }

  /** One object; no namespace is cluster scope. The parent runs again when it appears, changes or goes. */
  get<T>(kind: Kind<T>, namespace: string | undefined, name: string): Resource<T> | undefined {
    const scope = namespace === "" ? undefined : namespace;
    const found = name ? this.read(kind, { namespace: scope, name }) : [];
    return found.find((object) => object.metadata.namespace === scope);
  }

  /** The objects that match, by namespace and name. The parent runs again when the answer would change. */
  read<T>({ apiVersion, kind }: Kind<T>, query?: Query): Resource<T>[] {
    return this.#host.read({ ...query, apiVersion, kind }) as Resource<T>[];
  }

  /** The previous pass's failed writes. The parent runs again when the list changes. */
  rejectedWrites(): RejectedWrite[] {
    return this.#host.rejectedWrites() as RejectedWrite[];
  }

  /** The parent runs again when it changes. */
  serverVersion(): ServerVersion {
    return this.#host.serverVersion();
  }

  /** The kinds that the cluster serves: all, or those of one `apiVersion`. The parent runs again when they change. */
  kinds(apiVersion = ""): ServedKind[] {
    return this.#host.kinds(apiVersion);
  }

  serves(apiVersion: string, kind: string): boolean {
    return this.kinds(apiVersion).some((served) => served.apiVersion === apiVersion && served.kind === kind);
  }

  /** The password in this Secret child, or a new one. `guards` names, as `KIND/NAME` or `KIND`, what depends on it. */
  password(secretName: string, guards: readonly string[]): Password {
    return password(this.#host, secretName, guards);
  }

  /** A certificate authority in this Secret child, renewed before it expires. It lasts 3650 days by default. */
  authority(secretName: string, guards: readonly string[], options?: CertificateOptions): Certificate {
    return authority(this.#host, secretName, guards, options);
  }

  /** A certificate for DNS names and IP addresses in this Secret child, likewise. It lasts 90 days by default. */
  certificate(
    secretName: string,
    authority: Certificate,
    names: readonly string[],
    options?: CertificateOptions,
  ): Certificate {
    return certificate(this.#host, secretName, authority, names, options);
  }

  /**
   * One request to a granted origin or, with `childHttp`, to a child. It follows no redirect.
   * Any status is a response; a failure throws `Retry`.
   */
  fetch(url: string, options: Partial<Omit<HttpRequest, "url">> = {}): HttpResponse {
    const { method = "GET", headers = {}, body = "" } = options;
    const response = this.#host.fetch({ url, method: method.toUpperCase(), headers, body });
    return { ...response, json: () => parse(response.text()) };
  }
}
