// Time stands still in a call. A hook's timers fire in their order, without the wait, once it has nothing else to do.

/** So that a time-out does not overtake work that takes a few turns of the event loop. */
const IDLE_TURNS = 100;

interface Timer {
  dueMs: number;
  run: () => void;
  ref: () => Timer;
  unref: () => Timer;
}

export function timers(): Record<string, unknown> {
  const pending = new Set<Timer>();
  let nowMs = 0;
  let isTurning = false;
  const turn = (left: number) => {
    const [next] = left > 0 ? [] : [...pending].sort((a, b) => a.dueMs - b.dueMs);
    if (next) pending.delete(next);
    isTurning = pending.size > 0;
    if (isTurning) setImmediate(turn, next ? IDLE_TURNS : left - 1);
    nowMs = next?.dueMs ?? nowMs;
    next?.run();
  };
  return {
    setTimeout(callback: (...values: unknown[]) => void, delayMs = 0, ...values: unknown[]): Timer {
      const run = () => {
        callback(...values);
      };
      const timer: Timer = { dueMs: nowMs + delayMs, run, ref: () => timer, unref: () => timer };
      pending.add(timer);
      if (!isTurning) setImmediate(turn, IDLE_TURNS);
      isTurning = true;
      return timer;
    },
    clearTimeout: (timer: Timer) => pending.delete(timer),
  };
}
