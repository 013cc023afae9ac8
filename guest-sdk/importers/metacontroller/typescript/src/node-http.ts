// As much of `node:http` as a hook's server uses. Nothing listens: requests are handed to the server.

import { Buffer } from "node:buffer";
import { EventEmitter } from "node:events";
import type { Reply } from "./hooks.js";

type Chunk = string | Uint8Array;
type Listener = (request: IncomingMessage, response: ServerResponse) => unknown;

export function replyOf(status: number, headers: object, text: string): Reply {
  const lowered = Object.entries(headers).map(([name, value]) => [name.toLowerCase(), String(value)] as const);
  return { status, headers: Object.fromEntries(lowered), text: () => text, json: (): unknown => JSON.parse(text) };
}

export class IncomingMessage extends EventEmitter {
  readonly method = "POST";
  readonly socket = { remoteAddress: "127.0.0.1" };
  readonly headers: Record<string, string>;
  #body: string | Buffer;
  #isFlowing = false;

  constructor(
    readonly url: string,
    body: string,
  ) {
    super();
    this.#body = Buffer.from(body);
    this.headers = {
      host: "localhost",
      "content-type": "application/json",
      "content-length": String(this.#body.length),
    };
    this.on("newListener", (event) => event === "data" && this.resume());
  }

  setEncoding(encoding: BufferEncoding): this {
    this.#body = this.#body.toString(encoding);
    return this;
  }

  resume(): this {
    if (!this.#isFlowing) setImmediate(() => this.emit("flow"));
    this.#isFlowing = true;
    return this;
  }

  /** Kept apart from `resume`, so that the server can catch what the hook's listeners throw. */
  deliver(): void {
    this.emit("data", this.#body);
    this.emit("end");
  }

  [Symbol.asyncIterator](): AsyncIterator<string | Buffer> {
    const chunks = [this.#body].values();
    return { next: () => Promise.resolve(chunks.next()) };
  }
}

class ServerResponse extends EventEmitter {
  statusCode = 200;
  readonly #headers: Record<string, unknown> = {};
  readonly #chunks: Uint8Array[] = [];

  constructor(private readonly finish: (reply: Reply) => void) {
    super();
  }

  setHeader(name: string, value: unknown): this {
    this.#headers[name] = value;
    return this;
  }

  writeHead(status: number, ...rest: unknown[]): this {
    this.statusCode = status;
    Object.assign(this.#headers, ...rest.filter((part) => typeof part === "object"));
    return this;
  }

  write(chunk: Chunk): boolean {
    this.#chunks.push(Buffer.from(chunk));
    return true;
  }

  end(chunk?: Chunk | (() => void)): this {
    if (chunk && typeof chunk !== "function") this.write(chunk);
    this.finish(replyOf(this.statusCode, this.#headers, Buffer.concat(this.#chunks).toString()));
    this.emit("finish");
    return this;
  }
}

export class Server extends EventEmitter {
  #port: unknown;

  listen(port: unknown): this {
    this.#port = port;
    return this;
  }

  address = () => ({ address: "0.0.0.0", port: this.#port });
  close = (): this => this;
  setTimeout = (): this => this;

  answer(path: string, body: string): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const [request, response] = [new IncomingMessage(path, body), new ServerResponse(resolve)];
      const guarded = (step: () => unknown) => void Promise.resolve().then(step).catch(reject);
      request.on("flow", () => {
        guarded(request.deliver.bind(request));
      });
      for (const listener of this.listeners("request") as Listener[]) guarded(() => listener(request, response));
    });
  }
}

/** A module whose servers are added to `servers`. */
export function httpModule(servers: Server[]): object {
  const createServer = (...parts: unknown[]) => {
    const [server, listener] = [new Server(), parts.find((part) => typeof part === "function")];
    if (listener) server.on("request", listener as Listener);
    servers.push(server);
    return server;
  };
  return { createServer };
}
