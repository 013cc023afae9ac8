import process from "../node/process.js";

Object.assign(globalThis, { process });
