import { decode } from "./utf8.js";

interface Files {
  paths(): string[];
  read(path: string): Uint8Array | undefined;
}

/** The read-only files that are packed into the plugin's `.wasm`. */
export class Packed {
  readonly #files: Files;

  constructor(files: Files) {
    this.#files = files;
  }

  /** Sorted, relative, and with `/` between the parts. */
  paths(): string[] {
    return this.#files.paths();
  }

  bytes(path: string): Uint8Array | undefined {
    return this.#files.read(path);
  }

  /** The file as UTF-8. It throws on anything else. */
  text(path: string): string | undefined {
    const bytes = this.bytes(path);
    try {
      return bytes && decode(bytes);
    } catch {
      throw new TypeError(`the packed file ${path} is not UTF-8`);
    }
  }
}
