import { Buffer } from "../node/buffer.js";

Object.assign(globalThis, { Buffer });
