// What a hook's answer changes on the parent itself.

import type { Response, Write } from "windlass-sdk";
import type { Answer } from "./answer.js";
import { invalid, type Pass } from "./hooks.js";
import { mapOf, mergePatch, same, type Fields } from "./objects.js";
import { isDecorator } from "./plan.js";

export const legacyFinalizer = ({ imported: { object } }: Pass): string =>
  `metacontroller.io/${object.kind.toLowerCase()}-${object.metadata.name}`;

/** `isLast` says that the finalizer goes after this pass. */
export function parentChanges(pass: Pass, answer: Answer, isDone: boolean, isLast: boolean): Response {
  const { imported, parent, context } = pass;
  const { generation, resourceVersion, labels = {}, annotations = {} } = parent.metadata;
  const marks = mergePatch(
    { labels, annotations },
    { labels: { ...labels, ...answer.labels }, annotations: { ...annotations, ...answer.annotations } },
  );
  const writes = metadataWrites(pass, marks, isDone);
  // Without the subresource each change of status raises the generation, so that would never rest.
  const observedGeneration = imported.status === "inline" ? undefined : generation;
  const status = isDecorator(imported) ? answer.status : { ...answer.status, observedGeneration };
  // A status that the server refuses must not strand the finalizer.
  const isRefused = isLast && context.rejectedWrites().some(({ kind }) => kind === parent.kind);
  if (!status || isRefused || same(status, parent.status ?? {})) return { writes };
  if (imported.status === "returned") return { status, writes };
  const body = { status: mergePatch(mapOf(parent.status), status), metadata: { resourceVersion } };
  const place = imported.status === "subresource" ? { subresource: "status" } : {};
  return { writes: [{ ...merge(pass, body), ...place }, ...writes] };
}

export function metadataWrites(pass: Pass, marks: Fields, dropsLegacy: boolean): Write[] {
  const { finalizers = [], resourceVersion } = pass.parent.metadata;
  const kept = finalizers.filter((name) => !dropsLegacy || name !== legacyFinalizer(pass));
  const metadata = kept.length < finalizers.length ? { ...marks, finalizers: kept, resourceVersion } : marks;
  return Object.keys(metadata).length > 0 ? [merge(pass, { metadata })] : [];
}

function merge({ imported, parent }: Pass, body: Fields): Write {
  if (imported.spec.writes.length === 0) throw invalid(`no plugin may change a ${parent.kind}`);
  return { verb: "merge", body };
}
