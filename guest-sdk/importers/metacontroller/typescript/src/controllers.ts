// A plan's controllers, as the SDK's.

import { controller, type AsyncHandler, type Context, type Controller } from "windlass-sdk";
import type { Send } from "./hooks.js";
import { run } from "./pass.js";
import type { Imported } from "./plan.js";

export function controllerOf(imported: Imported, connect: (context: Context) => Send): Controller {
  const { labelSelector, annotationSelector } = imported.spec.parent;
  const reconcile: AsyncHandler<unknown, unknown> = (parent, context) =>
    run({ imported, parent, context, send: connect(context) });
  return controller({
    ...imported.spec,
    ...(labelSelector && { labelSelector }),
    ...(annotationSelector && { annotationSelector }),
    reconcile,
    on: { deleting: reconcile, detached: reconcile },
  });
}
