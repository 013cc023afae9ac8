Object.assign(globalThis, { global: globalThis, self: globalThis });
