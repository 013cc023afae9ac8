// A version that is held, or on its way in.

import { h } from "./dom.js";
import * as w from "./widgets.js";

export function drawHold({ name, hold, changes }) {
  if (!hold) return null;
  return w.panel(
    [`Version ${hold.version} is held `, w.badge("held", hold.reason)],
    h("p", {}, hold.message),
    changes ? drawChanges(changes) : h("p", { class: "muted" }, "Working out what it would change…"),
    h(
      "div",
      { class: "columns" },
      h("div", {}, h("h3", {}, "To approve it"), w.command("approve", name)),
      h("div", {}, h("h3", {}, "Or, in the Plugin's spec"), w.snippet(`upgrade: ${hold.asDocument}`)),
    ),
  );
}

function drawChanges({ error, summary, crds, changes, failures, notes }) {
  if (error) return w.notice("warn", `Its diff cannot be shown: ${error}`);
  const tones = { delete: "failed", recreate: "failed", failure: "failing", create: "", update: "" };
  const total = ([noun, tone]) => summary[`${noun}s`] > 0 && w.badge(tone, w.counted(summary[`${noun}s`], noun));
  const change = ({ what, parent, destroys, diff }) =>
    h(
      "details",
      { class: destroys && "destroys", "data-key": `${parent} ${what}` },
      h("summary", {}, h("strong", {}, what), h("span", { class: "muted" }, parent)),
      w.diff(diff) || h("p", { class: "muted" }, "No visible change"),
    );
  return [
    h("p", { class: "badges" }, `For ${w.counted(summary.parents, "parent")}:`, Object.entries(tones).map(total)),
    h(
      "div",
      { class: "changes" },
      crds.map((name) => h("p", {}, `install CustomResourceDefinition ${name}`)),
      failures.map(({ parent, reason, message }) =>
        h("p", { class: "alarm" }, `${parent} fails: ${reason}: ${message}`),
      ),
      changes.map(change),
    ),
    notes.map((note) => h("p", { class: "muted" }, `${note}.`)),
  ];
}

export function drawProgress({ name, upgrade, migration }) {
  const bar = (value, max, label) => [h("progress", { value, max, "aria-label": label }), h("p", {}, label)];
  const { stage, admitted, parents } = upgrade ?? {};
  return [
    stage === "shadow" &&
      w.panel("A new version is being checked", bar(null, null, "It runs in shadow, and writes nothing.")),
    stage === "rollout" &&
      w.panel(
        "A new version is rolling out",
        bar(admitted, parents, `It has ${w.number(admitted)} of ${w.counted(parents, "parent")}.`),
        h("h3", {}, "To go back"),
        w.command("rollback", name),
      ),
    migration &&
      w.panel(
        `Migrating ${migration.crd} to ${migration.to}`,
        bar(migration.migrated, migration.objects, `${w.number(migration.migrated)} of ${w.number(migration.objects)}`),
      ),
  ];
}
