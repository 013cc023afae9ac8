// What the SDK uses of the component's imports. A failed `result` is thrown as an Error with a `payload`.

declare module "windlass:plugin/cluster@1.0.0" {
  const cluster: {
    children(apiVersion: string, kind: string): string[];
    read(query: string): string[];
    rejectedWrites(): string[];
  };
  export default cluster;
}

declare module "windlass:plugin/log@1.0.0" {
  export function emit(level: "debug" | "info" | "warn" | "error", message: string): void;
}

declare module "windlass:plugin/discovery@1.1.0" {
  export function serverVersion(): string;
  export function kinds(apiVersion: string): string[];
}

declare module "windlass:plugin/packed@1.1.0" {
  export function paths(): string[];
  export function read(path: string): Uint8Array | null;
}

declare module "windlass:plugin/certificates@1.1.0" {
  export function renew(request: string): string;
}

declare module "wasi:random/random@0.2.12" {
  export function getRandomBytes(length: bigint): Uint8Array;
  export function getRandomU64(): bigint;
}

declare module "wasi:http/types@0.2.12" {
  export interface Variant {
    tag: string;
    val?: unknown;
  }
  export interface Fields extends Disposable {
    entries(): [string, Uint8Array][];
  }
  export const Fields: { fromList(entries: [string, Uint8Array][]): Fields };
  export interface OutgoingBody {
    write(): Disposable & { blockingWriteAndFlush(contents: Uint8Array): void };
  }
  export const OutgoingBody: { finish(body: OutgoingBody, trailers: null): void };
  export class OutgoingRequest {
    constructor(headers: Fields);
    setMethod(method: Variant): void;
    setScheme(scheme: Variant): void;
    setAuthority(authority: string): void;
    setPathWithQuery(path: string): void;
    body(): OutgoingBody;
  }
  export interface IncomingResponse extends Disposable {
    status(): number;
    headers(): Fields;
    consume(): Disposable & { stream(): Disposable & { blockingRead(length: bigint): Uint8Array } };
  }
}

declare module "wasi:http/outgoing-handler@0.2.12" {
  import type { IncomingResponse, OutgoingRequest, Variant } from "wasi:http/types@0.2.12";

  export function handle(
    request: OutgoingRequest,
    options: null,
  ): Disposable & {
    subscribe(): Disposable & { block(): void };
    get(): { val: { tag: "ok"; val: IncomingResponse } | { tag: "err"; val: Variant } };
  };
}
