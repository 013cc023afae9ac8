// The component's entry point: the contract's values in and out.

import { Context, type Phase } from "../context.js";
import { parse } from "../json.js";
import { describe, findController, type Source } from "../plugin.js";
import { failure, type Output } from "../response.js";
import { answer, problemOf } from "./answer.js";
import { beginCall } from "./globals.js";
import { host } from "./host.js";
import { settled } from "./jobs.js";

interface Request {
  controller: string;
  phase: Phase;
  parent: string;
  config: string;
  nowMs: bigint;
}

export function serve(plugin: Source) {
  return {
    describe: answer((config) => describe(plugin, config, host.packed)),
    reconcile(request: Request): object {
      beginCall();
      try {
        const context = new Context(host, parse(request.config), request.phase, new Date(Number(request.nowMs)));
        const controller = findController(plugin, context.config, host.packed, request.controller);
        const output = controller.run(parse(request.parent), context);
        return lower(settled(output));
      } catch (error) {
        return lower(failure(error));
      }
    },
  };
}

function lower(output: Output): object {
  const { outcome, children, status, writes, events, requeueAfterMs } = output;
  const encode = (value: unknown) => (value === undefined || value === null ? null : JSON.stringify(value));
  return {
    outcome: { tag: outcome, val: outcome === "done" ? undefined : problemOf(output) },
    children:
      children?.map(({ object, update, wave, retain, yielded, options }) => {
        return { object: encode(object) ?? "null", update, wave, retain, yielded, options: encode(options) };
      }) ?? null,
    status: encode(status),
    writes: writes.map(({ verb, target, subresource = null, body = {} }) => {
      return { verb, target: encode(target), subresource, body: JSON.stringify(body) };
    }),
    events: events.map((event) => ({ warning: event.warning === true, ...problemOf(event) })),
    requeueAfterMs:
      requeueAfterMs === undefined ? null : Math.min(Math.max(Math.ceil(requeueAfterMs) || 1, 1), 2 ** 32 - 1),
    options: null,
  };
}
