import { controller, kind } from "../src/index.js";

export type Options = Parameters<typeof controller<Record<string, unknown>>>[0];

export const parent = { metadata: { name: "a", namespace: "here" } };

export function pluginOf(reconcile: Options["reconcile"], options?: Partial<Options>) {
  const only = controller({ name: "test", parent: kind("v1", "Service"), reconcile, ...options });
  return { name: "test", version: "1", controllers: [only] };
}
