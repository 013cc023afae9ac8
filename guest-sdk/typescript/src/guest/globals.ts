// What QuickJS lacks. This module is evaluated before the plugin's.

import { getRandomBytes, getRandomU64 } from "wasi:random/random@0.2.12";
import { emit } from "windlass:plugin/log@1.0.0";

let hasHost = false;

/** Top-level code runs at build time, when there is no host to log to. */
export function beginCall(): void {
  hasHost = true;
}

function show(value: unknown): string {
  if (value instanceof Error) return `${String(value)}\n${value.stack ?? ""}`.trimEnd();
  try {
    if (typeof value === "object") return JSON.stringify(value);
    // eslint-disable-next-line @typescript-eslint/no-base-to-string -- `unknown` is not narrowed by the line above
    return String(value);
  } catch {
    return `[${typeof value}]`;
  }
}

const logAt =
  (level: Parameters<typeof emit>[0]) =>
  (...values: unknown[]) => {
    if (hasHost) emit(level, values.map(show).join(" ").toWellFormed());
  };

function getRandomValues<T extends ArrayBufferView>(view: T): T {
  new Uint8Array(view.buffer, view.byteOffset, view.byteLength).set(getRandomBytes(BigInt(view.byteLength)));
  return view;
}

function randomUUID(): string {
  const fixed = (byte: number, at: number) =>
    at === 6 ? (byte & 0x0f) | 0x40 : at === 8 ? (byte & 0x3f) | 0x80 : byte;
  const hex = Array.from(getRandomBytes(16n), (byte, at) => fixed(byte, at).toString(16).padStart(2, "0")).join("");
  return hex.replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

// The engine's own generator is seeded at build time, and would repeat in every call.
Math.random = () => Number(getRandomU64() >> 11n) / 2 ** 53;

Object.assign(globalThis, {
  console: {
    debug: logAt("debug"),
    log: logAt("info"),
    info: logAt("info"),
    warn: logAt("warn"),
    error: logAt("error"),
  },
  crypto: { getRandomValues, randomUUID },
});
