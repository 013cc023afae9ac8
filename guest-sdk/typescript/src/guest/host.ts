// The component's imports, as the context wants them.

import { renew } from "windlass:plugin/certificates@1.1.0";
import cluster from "windlass:plugin/cluster@1.0.0";
import { kinds, serverVersion } from "windlass:plugin/discovery@1.1.0";
import { paths, read } from "windlass:plugin/packed@1.1.0";
import type { Host, ServedKind, ServerVersion } from "../context.js";
import { parse } from "../json.js";
import { Packed } from "../packed.js";
import { Retry, Stalled } from "../response.js";
import type { SecretData } from "../secrets.js";
import { fetch } from "./http.js";

export const host: Host = {
  children: (apiVersion, kind) => ask(() => cluster.children(apiVersion, kind)).map(parse),
  read: (query) => ask(() => cluster.read(JSON.stringify(query))).map(parse),
  rejectedWrites: () => cluster.rejectedWrites().map(parse),
  fetch,
  serverVersion: () => parse(ask(serverVersion)) as ServerVersion,
  kinds: (apiVersion) => ask(() => kinds(apiVersion.toWellFormed())).map(parse) as ServedKind[],
  renew: (request) => parse(ask(() => renew(JSON.stringify(request)), Stalled)) as SecretData,
  packed: new Packed({ paths, read: (path) => read(path.toWellFormed()) ?? undefined }),
};

function ask<T>(call: () => T, Refusal: typeof Retry | typeof Stalled = Retry): T {
  try {
    return call();
  } catch (error) {
    const { payload } = error as { payload?: { reason: string; message: string } };
    throw payload ? new Refusal(payload.reason, payload.message) : error;
  }
}
