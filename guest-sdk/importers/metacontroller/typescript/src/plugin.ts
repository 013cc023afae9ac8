// Runs imported Metacontroller controllers, with a packed JavaScript hook or with their webhooks.

import process from "node:process";
import { plugin, type Context, type Packed, type Plugin } from "windlass-sdk";
import { controllerOf } from "./controllers.js";
import type { Send } from "./hooks.js";
import { load } from "./node-hook.js";
import type { Plan } from "./plan.js";

function webhook(context: Context): Send {
  const headers = { "content-type": "application/json" };
  return (hook, body) => context.fetch(hook.url, { method: "POST", headers, body });
}

export default (config: { env?: Record<string, string> }, packed: Packed): Plugin => {
  const { name, http, controllers } = JSON.parse(packed.text("plan.json") ?? "") as Plan;
  const script = packed.text("hook.js");
  Object.assign(process.env, config.env);
  const send = script === undefined ? undefined : load(script);
  return plugin({
    name,
    version: "imported",
    http,
    configSchema: {
      type: "object",
      properties: { env: { type: "object", additionalProperties: { type: "string" } } },
      additionalProperties: false,
    },
    controllers: controllers.map((imported) => controllerOf(imported, (context) => send ?? webhook(context))),
  });
};
