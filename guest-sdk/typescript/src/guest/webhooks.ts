// The component's export `webhooks`.

import { findConverter } from "../conversion.js";
import type { Resource } from "../kind.js";
import { load, type Source } from "../plugin.js";
import { findWebhook, runDefault, runValidate, type AdmissionRequest } from "../webhook.js";
import { answer } from "./answer.js";
import { host } from "./host.js";
import { settled } from "./jobs.js";

interface ConversionRequest {
  kind: string;
  from: string;
  to: string;
  objects: Resource[];
  config: unknown;
}

export function serveWebhooks(plugin: Source) {
  const admit = (run: typeof runValidate | typeof runDefault) =>
    answer((parsed) => {
      const request = parsed as AdmissionRequest;
      const { webhooks } = load(plugin, request.config, host.packed);
      return settled<object>(run(findWebhook(webhooks, request), request, host));
    });
  return {
    validate: admit(runValidate),
    default: admit(runDefault),
    convert: answer((request) => {
      const { kind, from, to, objects, config } = request as ConversionRequest;
      const convert = findConverter(load(plugin, config, host.packed).conversions, kind, from, to);
      return objects.map((object) => settled(convert(object)));
    }),
  };
}
