// Every plugin, with trouble first.

import { h, region } from "./dom.js";
import { ask } from "./host.js";
import { pluginLink } from "./routes.js";
import * as w from "./widgets.js";

const CAUSES_SHOWN = 3;

export function fleetView() {
  const page = region(draw);
  return { trail: [], element: page.element, refresh: async () => page.show(await ask("/status")) };
}

function draw({ plugins, replicas, doubts }) {
  const blindSpots = w.blindSpots({ replicas, doubts });
  if (plugins.length === 0) return [blindSpots, firstSteps()];
  const troubled = plugins.filter((plugin) => !plugin.healthy).length;
  const calm = blindSpots.length === 0 ? "Everything is healthy" : "Part of the fleet is out of sight";
  const title = troubled ? `${w.counted(troubled, "plugin")} ${troubled === 1 ? "needs" : "need"} attention` : calm;
  return [h("h1", {}, title), blindSpots, totals(plugins, replicas), plugins.map(card)];
}

function totals(plugins, replicas) {
  const parents = (states) => w.sum(plugins.flatMap((plugin) => states.map((state) => plugin.parents[state] ?? 0)));
  const rate = (field) => w.sum(plugins.map((plugin) => w.lastMinute(plugin.rates)[field]));
  const figure = (label, value, alarms) =>
    h("div", {}, h("dt", {}, label), h("dd", { class: alarms && "alarm" }, value));
  const [broken, answering] = [parents(["stalled", "failing"]), replicas.filter((one) => !one.error).length];
  return h(
    "dl",
    { class: "figures" },
    figure("Parents ready", `${w.number(parents(["ready"]))} of ${w.number(parents(w.STATES))}`),
    figure("Stalled or failing", w.number(broken), broken > 0),
    figure("Passes a minute", w.number(rate("passes"))),
    figure("Errors a minute", w.number(rate("errors")), rate("errors") > 0),
    replicas.length > 0 && figure("Replicas", `${answering} of ${replicas.length}`, answering < replicas.length),
  );
}

function card(plugin) {
  const { name, version, hold, error, causes, healthy } = plugin;
  const worst = error && !hold ? "failed" : (causes[0]?.state ?? (healthy ? "ready" : "held"));
  const problem = hold ? `Held for ${hold.reason}: ${hold.message}` : error;
  return h(
    "section",
    { class: `panel plugin ${w.toneOf(hold && !causes.length ? "held" : worst)}` },
    h(
      "div",
      { class: "summary" },
      h(
        "div",
        {},
        h("h2", {}, w.link(pluginLink(name), name), h("small", {}, version)),
        h("p", { class: "badges" }, w.pluginBadges(plugin)),
      ),
      h("div", {}, w.parentCounts(plugin)),
      w.rateChart(plugin.rates),
    ),
    problem && h("p", { class: "problem lines" }, problem),
    w.causeList(plugin, CAUSES_SHOWN),
  );
}

function firstSteps() {
  return w.empty(
    "No plugins yet",
    h("p", {}, "Put a .wasm file in the host's plugin folder, or apply a Plugin resource. It shows up here by itself."),
    h("p", {}, "To write one:"),
    w.command("new", "--lang", "python", "greeter"),
    h("p", {}, "To make one of a Helm chart:"),
    w.command("import", "helm", "./chart", "--api-version", "example.com/v1", "--kind", "App", "-o", "app.wasm"),
  );
}
