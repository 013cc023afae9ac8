// Runs the script that `bundle-hook.mjs` made of a hook for Node.js.

import buffer from "node:buffer";
import crypto from "node:crypto";
import events from "node:events";
import path from "node:path";
import process from "node:process";
import url from "node:url";
import type { Reply, Send } from "./hooks.js";
import { httpModule, replyOf, type Server } from "./node-http.js";
import { mapOf } from "./objects.js";
import { timers } from "./timers.js";

type Callback = (status: number, body: unknown, headers?: object) => void;
type Handler = (context: object, callback: Callback) => unknown;

interface Bundle {
  main: () => unknown;
  /** The files beside it, by the first part of the path that Metacontroller's Node.js server serves them at. */
  routes: Record<string, (() => unknown) | undefined>;
}

export function load(script: string): Send {
  const servers: Server[] = [];
  const bundle = evaluate(script, { buffer, crypto, events, path, process, url, http: httpModule(servers) });
  const main = bundle.main();
  // A hook may start a second server for its probes.
  const [server] = servers;
  if (server) return (hook, body) => server.answer(hook.path, body);
  const fallback = handlerOf(main);
  const routes = new Map(Object.entries(bundle.routes).map(([name, route]) => [name, handlerOf(route?.())]));
  return (hook, body) => invoke(routes.get(hook.path.split(/[/?]/)[1] ?? "") ?? fallback, hook.path, body);
}

function evaluate(script: string, modules: Record<string, unknown>): Bundle {
  const require = (name: string) => {
    const found = modules[name.replace(/^node:/, "")];
    if (!found) throw new Error(`the hook needs Node.js's module ${name}, which the sandbox lacks`);
    return found;
  };
  const module = { exports: {} as Bundle };
  // Naming a global here makes the SDK bring its polyfill.
  const globals = { URL, URLSearchParams, TextEncoder, TextDecoder, structuredClone, Buffer, global, ...timers() };
  const scope = { ...globals, module, require, process: Object.assign(Object.create(process) as object, signals) };
  // eslint-disable-next-line @typescript-eslint/no-implied-eval -- the hook is data, so that imports share a component
  const start = new Function(...Object.keys(scope), `{${script}\n}`) as (...values: unknown[]) => void;
  start(...Object.values(scope));
  return module.exports;
}

/** No signal ever comes. */
const signals = { on: () => undefined, once: () => undefined };

function handlerOf(exported: unknown): Handler {
  const handler = typeof exported === "function" ? exported : mapOf(exported).default;
  if (typeof handler !== "function") throw new Error("the hook neither exports a function nor starts an HTTP server");
  return handler as Handler;
}

/** A handler returns its result, or gives it to a callback. */
function invoke(handler: Handler, path: string, body: string): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const finish: Callback = (status, content, headers = {}) => {
      resolve(replyOf(status, headers, typeof content === "string" ? content : JSON.stringify(content ?? null)));
    };
    const request = { body: JSON.parse(body) as unknown, method: "POST", url: path };
    const settle = (result: unknown) => {
      const { status, body: content, headers } = mapOf(result);
      if (typeof status === "number") finish(status, content, mapOf(headers));
      else if (handler.length < 2) throw new Error("the hook must return { status: 200, body }");
    };
    Promise.resolve(handler({ request }, finish)).then(settle).catch(reject);
  });
}
