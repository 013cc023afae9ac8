// Removes what waits on the engine's job queue, since core-js installs only what is missing. The timers need it first.

import "./timers.js";

Reflect.deleteProperty(globalThis, "Promise");
Reflect.deleteProperty(Array, "fromAsync");
