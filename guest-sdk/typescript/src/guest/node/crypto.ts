// `node:crypto`: hashes and randomness.

import { hmac } from "@noble/hashes/hmac.js";
import { bytesOf, hashes, hashNamed } from "../hashes.js";
import { subtle } from "../polyfills/subtle.js";
import { Buffer } from "./buffer.js";

type Data = string | ArrayBufferView;

interface State {
  update(bytes: Uint8Array): unknown;
  digest(): Uint8Array;
  clone(): State;
}

const toBytes = (data: Data, encoding?: string) =>
  bytesOf(typeof data === "string" ? Buffer.from(data, encoding) : data);

class Hash {
  readonly #state: State;

  constructor(state: State) {
    this.#state = state;
  }

  update(data: Data, encoding?: string): this {
    this.#state.update(toBytes(data, encoding));
    return this;
  }

  digest(encoding?: string): Buffer | string {
    const digest = Buffer.from(this.#state.digest());
    return encoding && encoding !== "buffer" ? digest.toString(encoding) : digest;
  }

  copy(): Hash {
    return new Hash(this.#state.clone());
  }
}

export const createHash = (algorithm: string): Hash => new Hash(hashNamed(algorithm).create());
export const createHmac = (algorithm: string, key: Data): Hash =>
  new Hash(hmac.create(hashNamed(algorithm), toBytes(key)));
export const hash = (algorithm: string, data: Data, encoding = "hex"): Buffer | string =>
  createHash(algorithm).update(data).digest(encoding);
export const getHashes = (): string[] => [...hashes.keys()];

export const webcrypto = crypto;
export const getRandomValues = crypto.getRandomValues.bind(crypto);
export const randomUUID = crypto.randomUUID.bind(crypto);

export function randomFillSync<T extends ArrayBufferView>(view: T, offset = 0, size?: number): T {
  getRandomValues(bytesOf(view).subarray(offset, size === undefined ? undefined : offset + size));
  return view;
}

export function randomBytes(size: number, callback?: (error: null, bytes: Buffer) => void): Buffer {
  const bytes = randomFillSync(Buffer.alloc(size));
  if (callback) setImmediate(callback, null, bytes);
  return bytes;
}

export { subtle };
export default {
  createHash,
  createHmac,
  hash,
  getHashes,
  webcrypto,
  subtle,
  getRandomValues,
  randomUUID,
  randomFillSync,
  randomBytes,
};
