// One HTTP exchange over wasi:http.

import { handle } from "wasi:http/outgoing-handler@0.2.12";
import { Fields, OutgoingBody, OutgoingRequest, type IncomingResponse, type Variant } from "wasi:http/types@0.2.12";
import type { Host, HttpRequest } from "../context.js";
import { Retry } from "../response.js";
import { decode, encode, latin1 } from "../utf8.js";

const knownMethods = ["GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"];
const longestWrite = 4096;

const payloadOf = (error: unknown) => (error as { payload?: Variant | string }).payload;

export function fetch({ url, method, headers, body }: HttpRequest): ReturnType<Host["fetch"]> {
  // Errors show in the parent's status, so they leave out credentials, the path and the query.
  const [, scheme, authority, path = ""] = /^(https?):\/\/(?:[^/?#]*@)?([^/?#]+)([^#]*)/i.exec(url) ?? [];
  if (!scheme || !authority) throw new Retry("HttpFailed", "the URL is not a valid http or https URL");
  const content = typeof body === "string" ? encode(body) : body;
  const fields = Object.entries(headers).filter(([name]) => name.toLowerCase() !== "content-length");
  if (content.length > 0) fields.push(["content-length", String(content.length)]);
  try {
    const request = new OutgoingRequest(Fields.fromList(fields.map(([name, value]) => [name, encode(value)])));
    request.setMethod(knownMethods.includes(method) ? { tag: method.toLowerCase() } : { tag: "other", val: method });
    request.setScheme({ tag: scheme.toUpperCase() });
    request.setAuthority(authority);
    request.setPathWithQuery(path.startsWith("/") ? path : `/${path}`);
    using response = exchange(request, content);
    const received = readBody(response);
    return { status: response.status(), headers: readHeaders(response), body: received, text: () => decode(received) };
  } catch (error) {
    throw new Retry("HttpFailed", `${method} ${scheme}://${authority}: ${explain(payloadOf(error))}`);
  }
}

function exchange(request: OutgoingRequest, content: Uint8Array): IncomingResponse {
  const body = request.body();
  using future = handle(request, null);
  try {
    write(body, content);
    OutgoingBody.finish(body, null);
  } catch {
    // The response says why sending failed.
  }
  using ready = future.subscribe();
  ready.block();
  const result = future.get().val;
  if (result.tag === "err") throw Object.assign(new Error(), { payload: result.val });
  return result.val;
}

function write(body: OutgoingBody, content: Uint8Array): void {
  using stream = body.write();
  for (let at = 0; at < content.length; at += longestWrite) {
    stream.blockingWriteAndFlush(content.slice(at, at + longestWrite));
  }
}

function readHeaders(response: IncomingResponse): Record<string, string> {
  using fields = response.headers();
  const headers = new Map<string, string>();
  for (const [name, value] of fields.entries()) {
    const earlier = headers.get(name);
    headers.set(name, earlier === undefined ? latin1(value) : `${earlier}, ${latin1(value)}`);
  }
  return Object.fromEntries(headers);
}

function readBody(response: IncomingResponse): Uint8Array {
  using body = response.consume();
  using stream = body.stream();
  const chunks: Uint8Array[] = [];
  try {
    for (;;) chunks.push(stream.blockingRead(65536n));
  } catch (error) {
    if ((payloadOf(error) as Variant | undefined)?.tag !== "closed") throw error;
  }
  const content = new Uint8Array(chunks.reduce((length, chunk) => length + chunk.length, 0));
  let at = 0;
  for (const chunk of chunks) {
    content.set(chunk, at);
    at += chunk.length;
  }
  return content;
}

function explain(error: Variant | string | undefined): string {
  if (!error || typeof error === "string" || ["invalid-syntax", "forbidden"].includes(error.tag)) {
    return "the method, the URL or a header is malformed or forbidden";
  }
  if (error.tag === "last-operation-failed") return "the response was cut short or is too large";
  return typeof error.val === "string" ? `${error.tag}: ${error.val}` : error.tag;
}
