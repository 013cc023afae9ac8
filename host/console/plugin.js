// One plugin: its upgrade, its parents and its grants.

import { h, region } from "./dom.js";
import { Refusal, ask } from "./host.js";
import { parentLink, pluginLink } from "./routes.js";
import { drawHold, drawProgress } from "./upgrade.js";
import * as w from "./widgets.js";

const PAGE = 50;
const MAX_ROWS = 1000;

export function pluginView(name, query, refreshNow) {
  const state = w.STATES.includes(query.get("state")) ? query.get("state") : "";
  const filters = { q: query.get("q") ?? "", state, controller: query.get("controller") ?? "" };
  let limit = PAGE;
  const change = (field, value) => {
    [filters[field], limit] = [value, PAGE];
    history.replaceState(null, "", pluginLink(name, filters));
    refreshNow();
  };
  const showMore = () => {
    limit = Math.min(4 * limit, MAX_ROWS);
    refreshNow();
  };
  const choice = (field, all, options) => {
    const option = (value) => h("option", { value, selected: value === filters[field] }, value || all);
    const settings = { "aria-label": field, "data-key": field, change: ({ target }) => change(field, target.value) };
    return h("select", settings, ["", ...options].map(option));
  };
  const search = h("input", {
    type: "search",
    value: filters.q,
    placeholder: "Search names, namespaces and reasons  ( / )",
    "aria-label": "Search the parents",
    input: ({ target }) => change("q", target.value),
  });
  const [head, hold, progress, grants] = [drawHead, drawHold, drawProgress, drawGrants].map(region);
  const controllers = region(
    (names) => (names.length > 1 || filters.controller) && choice("controller", "All controllers", names),
  );
  const rows = region((found) => drawParents(name, found, limit < MAX_ROWS && showMore));
  const tools = h("div", { class: "tools" }, search, choice("state", "All states", w.STATES), controllers.element);

  const refresh = async () => {
    const wanted = {
      plugin: name,
      text: filters.q,
      state: filters.state || null,
      controller: filters.controller || null,
    };
    const [fleet, found] = await Promise.all([ask("/status", { plugin: name }), ask("/parents", { ...wanted, limit })]);
    const [plugin] = fleet.plugins;
    if (!plugin) throw new Refusal(`The host has no plugin named ${name}.`);
    head.show({ plugin, replicas: fleet.replicas, doubts: fleet.doubts });
    progress.show({ name, upgrade: plugin.upgrade, migration: plugin.migration });
    controllers.show(Object.keys(plugin.controllers));
    rows.show({ ...found, kinds: Object.values(plugin.controllers), isFiltered: Object.values(filters).some(Boolean) });
    grants.show(plugin.grants);
    const asError = (error) => ({ error: error.message });
    const changes = plugin.hold && (await ask(`/plugins/${encodeURIComponent(name)}/diff`).catch(asError));
    hold.show({ name, hold: plugin.hold, changes });
  };
  const parts = [head.element, hold.element, progress.element, w.panel("Parents", tools, rows.element), grants.element];
  return { trail: [[name]], element: h("div", { class: "region" }, parts), refresh };
}

function drawHead({ plugin, replicas, doubts }) {
  const { name, version, digest, error, hold } = plugin;
  return [
    h("h1", {}, name, h("small", {}, version), w.pluginBadges(plugin)),
    digest && h("p", { class: "muted digest" }, digest),
    w.blindSpots({ replicas, doubts }),
    error && !hold && w.notice("bad", h("p", { class: "lines" }, error)),
    h(
      "section",
      { class: "panel" },
      h("div", { class: "summary halves" }, h("div", {}, w.parentCounts(plugin)), w.rateChart(plugin.rates)),
      w.causeList(plugin),
    ),
  ];
}

function drawParents(plugin, { total, parents, kinds, isFiltered }, showMore) {
  if (total === 0) {
    const names = [...new Set(kinds.map(({ kind }) => kind))].join(" or ");
    const hint = names ? `Create a ${names}, and it shows up here.` : "None of its controllers is running.";
    return isFiltered ? w.empty("No parent matches") : w.empty("No parents yet", h("p", {}, hint));
  }
  const row = (parent) => [
    w.badge(parent.state),
    w.link(parentLink(plugin, parent), w.keyOf(parent)),
    parent.kind,
    parent.problem && [h("strong", {}, parent.problem.reason), h("span", { class: "message" }, parent.problem.message)],
  ];
  const more = parents.length < total && showMore;
  return [
    w.table(["State", "Name", "Kind", "Why"], parents.map(row)),
    h(
      "p",
      { class: "muted tools", role: "status" },
      `${w.number(parents.length)} of ${w.counted(total, "parent")}`,
      more && h("button", { type: "button", "data-key": "more", click: showMore }, "Show more"),
    ),
  ];
}

function drawGrants({ rules = [], namespaces = [], http = [], childHttp }) {
  const resources = ({ apiGroups, resources }) =>
    apiGroups.flatMap((group) => resources.map((one) => (group ? `${one}.${group}` : one))).join(", ");
  const rows = [
    ...rules.map((rule) => ["Resources", resources(rule), rule.verbs.join(", ")]),
    ...(namespaces.length > 0 ? [["Other namespaces", namespaces.join(", "), ""]] : []),
    ...http.map(({ origin, sign }) => ["HTTP", origin, sign ? `signed with ${sign}` : ""]),
    ...(childHttp ? [["HTTP", "The Services and Pods of each parent", ""]] : []),
  ];
  const none = h(
    "p",
    { class: "muted" },
    "None. It reaches only the kinds that it declares, in each parent's namespace.",
  );
  return w.panel("Grants", rows.length > 0 ? w.table(["Grant", "To", "How"], rows) : none);
}
