// The event loop. The engine runs its own job queue only at build time, and a script cannot make it do so in a call.
// So the build turns `async` functions into promise chains, and the promises' polyfill queues its jobs here.

import { isPending, neverSettles } from "../response.js";

type Job = () => void;

let microtasks: Job[] = [];
const tasks: Job[] = [];
let wake: Job | undefined;

export function queueMicrotask(job: Job): void {
  microtasks.push(job);
  wake?.();
}

/** It runs once no microtask is left. */
export function queueTask(job: Job): void {
  tasks.push(job);
  wake?.();
}

/** Returns whether there was anything to run. */
export function runNext(): boolean {
  const batch = microtasks.length > 0 ? microtasks : tasks.splice(0, 1);
  microtasks = [];
  for (const job of batch) job();
  return batch.length > 0;
}

/** Until `settle` takes over, `listener` hears of each new job. */
export function onJob(listener: Job): void {
  wake = listener;
}

export function settle<T>(promise: PromiseLike<T>): T {
  wake = undefined;
  let result: (() => T) | undefined;
  promise.then(
    (value) => (result = () => value),
    (error: unknown) => {
      result = () => {
        throw error;
      };
    },
  );
  while (!result) if (!runNext()) throw neverSettles();
  return result();
}

export function settled<T>(value: T | PromiseLike<T>): T {
  return isPending(value) ? settle(value) : value;
}
