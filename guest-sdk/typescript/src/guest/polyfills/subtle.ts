// `crypto.subtle`, which can only digest.

import "../globals.js";
import "./promise.js";
import { bytesOf, hashNamed } from "../hashes.js";

export const subtle = {
  digest: (algorithm: string | { name: string }, data: ArrayBuffer | ArrayBufferView): Promise<ArrayBufferLike> =>
    new Promise((resolve) => {
      const hash = hashNamed(typeof algorithm === "string" ? algorithm : algorithm.name);
      resolve(hash(bytesOf(data)).buffer);
    }),
};

Object.assign(crypto, { subtle });
