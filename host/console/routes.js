// Each view's link. All that a view shows follows from it.

function link(parts, settings = {}) {
  const query = new URLSearchParams(Object.entries(settings).filter(([, value]) => value)).toString();
  return `#/${parts.map(encodeURIComponent).join("/")}${query && `?${query}`}`;
}

export const pluginLink = (name, filters) => link(["plugin", name], filters);

export function parentLink(plugin, { apiVersion, kind, namespace, name }) {
  const group = apiVersion.includes("/") ? `.${apiVersion.split("/")[0]}` : "";
  return link(["parent", plugin, kind + group, namespace || "-", name]);
}

export function currentRoute() {
  const url = new URL(location.hash.slice(1).replace(/^\/*/, "/"), location.origin);
  try {
    return { parts: url.pathname.slice(1).split("/").map(decodeURIComponent), query: url.searchParams };
  } catch {
    return { parts: ["malformed"], query: url.searchParams };
  }
}
