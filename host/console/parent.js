// One parent: what it waits for, its children by wave, and its passes.

import { h, region } from "./dom.js";
import { ask, askText } from "./host.js";
import { pluginLink } from "./routes.js";
import * as w from "./widgets.js";

const MAX_CHILDREN = 60;
const WORST_FIRST = ["Failed", "Missing", "Progressing", "Healthy"];

export function parentView([plugin, kind, namespace, name]) {
  const question = { plugin, kind, name, namespace: namespace === "-" ? "" : namespace };
  const page = region((all) => all.map((one) => draw(question, one)));
  const refresh = async () => page.show(await ask(`/explain?${new URLSearchParams({ ...question, diffs: true })}`));
  return { trail: [[plugin, pluginLink(plugin)], [w.keyOf(question)]], element: page.element, refresh };
}

function draw(question, { parent, controller, exists, waitsFor, children, missing = [], passes }) {
  const last = passes.at(-1);
  const telling = passes.findLast((pass) => pass.written.length > 0) ?? last;
  return [
    h("h1", {}, parent, h("small", {}, `controller ${controller}`), w.badge(exists ? last.result : "Gone")),
    waitsFor &&
      w.notice(
        w.toneOf(last.result),
        h("p", {}, h("strong", {}, `${waitsFor.reason}: `), waitsFor.message),
        remedy(question, waitsFor.reason, last.result),
      ),
    exists && w.panel("Children", waves([...children, ...missing])),
    w.panel(
      "Recent passes",
      passes.toReversed().map((pass) => drawPass(question, controller, pass, pass === telling)),
    ),
  ];
}

function remedy({ kind, name, namespace }, reason, result) {
  const parent = [`${kind}/${name}`, ...(namespace ? ["-n", namespace] : [])];
  if (reason === "Paused") return w.command("resume", ...parent);
  if (reason === "ChildConflict") return w.command("adopt", ...parent, "--dry-run");
  return (
    result === "Stalled" && [h("p", { class: "muted" }, "Once the cause is mended:"), w.command("rerun", ...parent)]
  );
}

function waves(children) {
  if (children.length === 0) return h("p", { class: "muted" }, "It has no children.");
  const wave = ([number, members]) => h("li", {}, h("h3", {}, `Wave ${number}`), tree(members));
  const byWave = [...Map.groupBy(children, (child) => child.wave)].sort(([a], [b]) => a - b);
  return h("ol", { class: "waves" }, byWave.map(wave));
}

function tree(children) {
  const node = ({ object, health, why, children: below }) => {
    const [kind, ...key] = object.split(" ");
    return h(
      "li",
      { class: `child ${w.toneOf(health)} ${health.toLowerCase()}` },
      h("div", { class: "heading" }, h("span", { class: "muted" }, kind), w.badge(health)),
      h("strong", { title: key.join(" ") }, key.join(" ").split("/").at(-1)),
      why && h("p", { class: "muted" }, why),
      below.length > 0 && tree(below),
    );
  };
  const sorted = children.toSorted((a, b) => WORST_FIRST.indexOf(a.health) - WORST_FIRST.indexOf(b.health));
  const rest =
    sorted.length > MAX_CHILDREN && h("li", { class: "muted" }, `and ${w.number(sorted.length - MAX_CHILDREN)} more`);
  return h("ul", {}, sorted.slice(0, MAX_CHILDREN).map(node), rest);
}

function drawPass(question, controller, pass, isOpen) {
  const { number, at, trigger, result, problem, edit, written, skipped, read, logs, next } = pass;
  const row = (label, items) => items.length > 0 && [h("dt", {}, label), h("dd", {}, items)];
  const line = (text) => h("p", {}, text);
  const entry = ({ what, why, diff }) => [h("p", {}, h("strong", {}, what), `: ${why}`), w.diff(diff)];
  const log = ({ level, message }) => h("span", { class: level.toLowerCase() }, `${level.padEnd(5)} ${message}\n`);
  return h(
    "details",
    { "data-key": `${controller} ${number}`, open: isOpen },
    h(
      "summary",
      {},
      h("strong", {}, number ? `Pass ${number}` : "Dry run"),
      w.badge(result),
      h("span", { class: "grows" }, trigger),
      h("span", { class: "muted" }, w.counted(written.length, "write")),
      h("time", { class: "muted", datetime: at }, new Date(at).toLocaleString()),
    ),
    h(
      "dl",
      { class: "pass" },
      row("Edited", edit ? [line(`by ${edit.by.join(", ") || "an unknown writer"}`), w.diff(edit.diff)] : []),
      row("Wrote", written.map(entry)),
      row("Because", problem ? [line(`${problem.reason}: ${problem.message}`)] : []),
      row("Logged", logs.length > 0 ? [h("pre", { class: "diff" }, logs.map(log))] : []),
      row("Read", read.map(line)),
      row("Skipped", skipped.map(entry)),
      row("Next", next ? [line(next)] : []),
      row("Replay", pass.digest ? [recordingButton(question, number ?? 0)] : []),
    ),
  );
}

function recordingButton(question, pass) {
  const download = async ({ target }) => {
    try {
      const recording = await askText(`/record?${new URLSearchParams({ ...question, pass })}`);
      const href = URL.createObjectURL(new Blob([recording], { type: "application/json" }));
      h("a", { href, download: `${question.name}-pass-${pass}.json` }).click();
      URL.revokeObjectURL(href);
    } catch (error) {
      target.textContent = `Cannot download it: ${error.message}`;
    }
  };
  return h("button", { type: "button", "data-key": `recording ${pass}`, click: download }, "Download the recording");
}
