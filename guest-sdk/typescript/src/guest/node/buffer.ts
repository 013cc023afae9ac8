// `node:buffer`. The package predates the encoding `base64url`, which its `base64` already reads.

import { Buffer } from "buffer/index.js";

const standard = (encoding: unknown) => (encoding === "base64url" ? "base64" : encoding);
const from = Buffer.from.bind(Buffer) as (...values: unknown[]) => Buffer;
const toString = Reflect.get(Buffer.prototype, "toString") as (this: Buffer, ...values: unknown[]) => string;

Object.assign(Buffer, {
  from: (value: unknown, encoding?: unknown, length?: number) => from(value, standard(encoding), length),
});
Object.assign(Buffer.prototype, {
  toString(this: Buffer, ...values: unknown[]): string {
    if (values[0] !== "base64url") return toString.apply(this, values);
    const base64 = toString.call(this, "base64", values[1], values[2]);
    return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  },
});

export { Buffer };
export default { Buffer };
