// `node:url`: the standard classes.

import "../polyfills/url.js";

export const { URL, URLSearchParams } = globalThis;
export default { URL, URLSearchParams };
