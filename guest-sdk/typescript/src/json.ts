// The plugin's engine has JSON source text access. Node.js 20, where unit tests may run, does not.
const exactJson = JSON as { rawJSON?: (text: string) => unknown };

/** An integer too large for a `number`. It is read from JSON and written to it with every digit. */
export class Int64 {
  readonly digits: string;

  constructor(value: string | number | Int64) {
    this.digits = BigInt(typeof value === "object" ? value.digits : value).toString();
  }

  /** The exact sum. */
  plus(other: number | Int64): Int64 {
    return new Int64((BigInt(this.digits) + BigInt(new Int64(other).digits)).toString());
  }

  /** The nearest `number`. */
  valueOf(): number {
    return Number(this.digits);
  }

  toString(): string {
    return this.digits;
  }

  toJSON(): unknown {
    return exactJson.rawJSON?.(this.digits) ?? this.digits;
  }
}

/** Like `JSON.parse`, but gives an `Int64` for an integer that a `number` would round. */
export function parse(text: string): unknown {
  return JSON.parse(text, (_key, value: unknown, context?: { source?: string }) => {
    if (typeof value !== "number" || Number.isSafeInteger(value)) return value;
    const source = context?.source ?? "";
    return /^-?\d+$/.test(source) ? new Int64(source) : value;
  });
}

/** Whether it is a map or a list. */
export function hasMembers(value: unknown): value is object {
  return typeof value === "object" && value !== null && !(value instanceof Int64);
}

/** A deep copy of a JSON value. Unlike `structuredClone`, it keeps an `Int64`. */
export function copy<T>(value: T): T {
  if (!hasMembers(value)) return value;
  if (Array.isArray(value)) return value.map(copy) as T;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, copy<unknown>(field)])) as T;
}
