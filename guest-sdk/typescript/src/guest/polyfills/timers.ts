// Time stands still in a call, so a timer fires only if it has no delay.

import { onJob, queueMicrotask, queueTask, runNext } from "../jobs.js";

type Callback = (...values: unknown[]) => void;

class Timer {
  cleared = false;
  // Node.js has these, and packages call them without looking.
  ref = (): this => this;
  unref = (): this => this;
}

function setTimeout(callback: Callback, delayMs?: number, ...values: unknown[]): Timer {
  const timer = new Timer();
  // Node.js reads a delay of 0 as 1, so the two are used alike.
  if ((delayMs ?? 0) > 1) return timer;
  queueTask(() => {
    if (!timer.cleared) callback(...values);
  });
  return timer;
}

function clear(timer: unknown): void {
  if (timer instanceof Timer) timer.cleared = true;
}

// A top-level `await` is the engine's own, and waits at build time for the jobs that are queued here.
const engineJob = Promise.resolve();
onJob(() => void engineJob.then(runNext));

Object.assign(globalThis, {
  queueMicrotask,
  setTimeout,
  setImmediate: (callback: Callback, ...values: unknown[]) => setTimeout(callback, 0, ...values),
  setInterval: () => new Timer(),
  clearTimeout: clear,
  clearImmediate: clear,
  clearInterval: clear,
});
