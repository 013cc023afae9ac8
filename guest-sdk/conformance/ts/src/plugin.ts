// The conformance guest; ../../README.md describes it.

import { child, controller, customResource, Int64, keep, kind, plugin, referenceTo } from "windlass-sdk";
import { Retry, Stalled, Waiting } from "windlass-sdk";
import type { ChildOptions, Context, Desired, FromSchema, Resource, Response, Verb, Write } from "windlass-sdk";
import { gadgets } from "./gadget.js";

interface Config {
  group?: string;
  origin?: string;
  writes?: boolean;
  additions?: boolean;
  webhooks?: boolean;
}

interface Args {
  children?: (ChildOptions & { object: Desired; options?: ChildOptions })[];
  keep?: boolean;
  kind?: string;
  labels?: Record<string, string>;
  fields?: string;
  verb: Verb;
  body: object;
  outcome: "waiting" | "retry" | "stalled";
  thrown?: boolean;
  method: string;
  path: string;
  apiVersion: string;
  url: string;
  service?: Desired;
}

const anyObject = { type: "object", "x-kubernetes-preserve-unknown-fields": true } as const;
const spec = {
  properties: {
    case: { type: "string" },
    text: { type: "string", default: "" },
    number: { type: "integer", format: "int64", default: 0 },
    args: { ...anyObject, default: {} },
  },
  required: ["case"],
  rules: [{ rule: "self.case != 'forbidden'", message: "that case is forbidden" }],
} as const;

type Probe = Resource<{ spec: FromSchema<typeof spec> }>;
type Answer = Response<{ result: Record<string, unknown> }>;

const configMaps = kind<{ data?: Record<string, string> }>("v1", "ConfigMap");
const [secrets, services] = [kind("v1", "Secret"), kind("v1", "Service")];
const names = (objects: Resource[]) => objects.map((object) => object.metadata.name);

async function library(text: string, url: string): Promise<Answer> {
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text));
  const sha256 = Array.from(new Uint8Array(digest), (byte) => byte.toString(16).padStart(2, "0")).join("");
  return { status: { result: { sha256, host: new URL(url).host } } };
}

function reconcile(probe: Probe, context: Context<Config>): Answer | Promise<Answer> {
  const { name, namespace } = probe.metadata;
  const { text, number } = probe.spec;
  const args = probe.spec.args as unknown as Args;
  const theChild = (data: object) => [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name }, data }];
  switch (probe.spec.case) {
    case "echo": {
      const [characters, next] = [Array.from(text).length, new Int64(number).plus(1)];
      const result = { text, characters, next, args, group: context.config.group };
      return { children: theChild({ text, number: String(number) }), status: { result } };
    }
    case "children": {
      const observed = context.children(configMaps);
      const listed = (args.children ?? []).map(({ object, options, ...rest }) =>
        child(object, { ...rest, ...options }),
      );
      const rejected = context.rejectedWrites().map((write) => `${write.name}:${write.reason}`);
      const children = [...listed, ...(args.keep ? observed.map(keep) : [])];
      return { children, status: { result: { observed: names(observed), rejected } } };
    }
    case "read": {
      const query = { labelSelector: { matchLabels: args.labels ?? {} }, fieldSelector: args.fields };
      return { status: { result: { names: names(context.read(kind("v1", args.kind ?? "ConfigMap"), query)) } } };
    }
    case "get":
      return { status: { result: { data: context.get(configMaps, namespace, text)?.data ?? {} } } };
    case "write": {
      const write: Write = { verb: args.verb, body: args.body };
      if (!text) return { writes: [write] };
      if (args.verb === "create") {
        return { writes: [{ ...write, target: { apiVersion: "v1", kind: "ConfigMap", namespace, name: text } }] };
      }
      const found = context.get(configMaps, namespace, text);
      return { writes: found ? [{ ...write, target: referenceTo(found) }] : [] };
    }
    case "outcome": {
      const type = { waiting: Waiting, retry: Retry, stalled: Stalled }[args.outcome];
      const outcome = new type("Asked", text, { requeueAfterMs: Number(number) || undefined });
      if (args.thrown) throw outcome;
      const events = [
        { reason: "Noted", message: text },
        { reason: "Warned", message: text, warning: true },
      ];
      return { children: theChild({ text }), status: { result: { at: context.now.getTime() } }, events, outcome };
    }
    case "log":
      console.log("printed", text);
      console.warn("warned", text);
      return {};
    case "entropy": {
      const [now, clock] = [String(context.now.getTime()), String(Date.now())];
      const secure = `${crypto.randomUUID()} ${crypto.getRandomValues(new Uint32Array(2)).join("")}`;
      const result = { now, clock, secure, casual: String(Math.random()) };
      return { children: theChild(result), status: { result } };
    }
    case "fetch": {
      const request = { method: args.method, headers: { "x-probe": "yes" }, body: text.repeat(Number(number)) };
      const response = context.fetch(`${context.config.origin ?? ""}${args.path}`, request);
      const start = Array.from(response.text().slice(0, 40)).slice(0, 20).join("");
      const { status, headers, body } = response;
      return { status: { result: { status, reply: headers["x-reply"], bytes: body.length, start } } };
    }
    case "bulk": {
      const children = context.read(configMaps, { labelSelector: { matchLabels: { bulk: "yes" } } }).map((map) => {
        const copy = { ...map, metadata: { name: `${name}-${map.metadata.name}` } };
        return child(copy, { update: map.metadata.name === text ? "apply" : "merge" });
      });
      return { children, status: { result: { count: children.length } } };
    }
    case "discover": {
      const serves = context.serves(args.apiVersion, args.kind ?? "");
      const pods = context.kinds().find(({ apiVersion, kind }) => apiVersion === "v1" && kind === "Pod");
      const hasPods = pods?.plural === "pods" && pods.namespaced;
      return { status: { result: { ...context.serverVersion(), serves, hasPods } } };
    }
    case "packed": {
      const { packed } = context;
      return {
        status: { result: { paths: packed.paths(), bytes: packed.bytes(text)?.length, text: packed.text(text) } },
      };
    }
    case "secrets": {
      const password = context.password(`${name}-password`, [`ConfigMap/${name}`]);
      const authority = context.authority(`${name}-ca`, []);
      const certificate = context.certificate(`${name}-tls`, authority, [name, "127.0.0.1"]);
      const children = [password.child, authority.child, certificate.child, ...theChild({ text })];
      return { children, status: { result: { length: password.value.length, ca: authority.pem } } };
    }
    case "call": {
      const children = args.service ? [args.service] : undefined;
      try {
        const response = context.fetch(args.url);
        return { children, status: { result: { status: response.status, body: response.text() } } };
      } catch (error) {
        return { children, status: { result: { error: String(error) } } };
      }
    }
    case "library":
      return library(text, args.url);
    default:
      throw new Error(text);
  }
}

function finalize({ metadata }: Probe, context: Context<Config>): Answer {
  if (context.get(configMaps, metadata.namespace, `${metadata.name}-hold`)) throw new Waiting("Held", context.phase);
  return { children: [] };
}

export default ({ group = "conformance.example.com", origin, writes, additions = false, webhooks }: Config) => {
  function common(kind: string) {
    const status = { properties: { result: anyObject } };
    const parent = customResource({ apiVersion: `${group}/v1`, kind, spec, status });
    return {
      name: kind.toLowerCase(),
      parent,
      labelSelector: { matchExpressions: [{ key: "detached", operator: "DoesNotExist" as const }] },
      children: additions ? [configMaps, secrets, services] : [configMaps],
      reads: [configMaps],
      writes: [
        { ...parent, verbs: ["apply"] satisfies Verb[] },
        ...(writes ? [{ ...configMaps, verbs: ["merge", "create", "delete"] satisfies Verb[] }] : []),
      ],
      reconcile,
    };
  }
  if (!group.includes(".")) throw new Stalled("BadGroup", "a group needs a dot");
  const [string, boolean] = [{ type: "string" }, { type: "boolean" }];
  const gadget = webhooks ? gadgets(group) : undefined;
  return plugin({
    name: "conformance",
    version: "0.1.0",
    configSchema: {
      type: "object",
      properties: { group: string, origin: string, writes: boolean, additions: boolean, webhooks: boolean },
    },
    http: origin ? [origin] : [],
    childHttp: additions,
    ...gadget,
    controllers: [
      controller({ ...common("Probe"), finalize }),
      controller(common("Plain")),
      ...(gadget?.controllers ?? []),
    ],
  });
};
