// The hash functions behind `crypto.subtle` and `node:crypto`.

import { md5, sha1 } from "@noble/hashes/legacy.js";
import { sha224, sha256, sha384, sha512 } from "@noble/hashes/sha2.js";
import type { CHash } from "@noble/hashes/utils.js";

export const hashes = new Map<string, CHash>(Object.entries({ md5, sha1, sha224, sha256, sha384, sha512 }));

/** Takes both `sha256` and `SHA-256`. */
export function hashNamed(name: string): CHash {
  const hash = hashes.get(name.toLowerCase().replace("-", ""));
  if (!hash) throw new TypeError(`a plugin has no hash ${name}, only ${[...hashes.keys()].join(", ")}`);
  return hash;
}

export function bytesOf(data: unknown): Uint8Array {
  if (ArrayBuffer.isView(data)) return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  throw new TypeError(`expected bytes, not ${typeof data}`);
}
