// `node:process`: what packages read to learn where they run. With no `versions.node`, they avoid the rest of Node.js.

import { queueMicrotask } from "../jobs.js";

export const env: Record<string, string | undefined> = {};
export const argv: string[] = [];
export const versions = {};
export const version = "";
export const platform = "wasi";
export const cwd = (): string => "/";

export function nextTick(callback: (...values: unknown[]) => void, ...values: unknown[]): void {
  queueMicrotask(() => {
    callback(...values);
  });
}

export function emitWarning(warning: unknown): void {
  console.warn(warning);
}

export default { env, argv, versions, version, platform, cwd, nextTick, emitWarning };
