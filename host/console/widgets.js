// What several views show.

import { h } from "./dom.js";
import { parentLink, pluginLink } from "./routes.js";

export const STATES = ["stalled", "failing", "reconciling", "pending", "paused", "ready"];
const TONES = {
  bad: ["stalled", "failed", "error"],
  warn: ["failing", "held", "missing", "throttled", "degraded", "standby"],
  busy: ["reconciling", "progressing", "upgrading", "loading", "migrating"],
  good: ["ready", "healthy", "running"],
};
const INTERVAL_SECONDS = 5;
const RATE_SECONDS = 60;

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const keyOf = ({ namespace, name }) => (namespace ? `${namespace}/${name}` : name);
export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state.toLowerCase())) ?? "idle";
export const badge = (state, text = state) => h("span", { class: `badge ${toneOf(state)}` }, text);
export const link = (href, ...content) => h("a", { href, "data-key": href }, content);
export const panel = (title, ...content) => h("section", { class: "panel" }, h("h2", {}, title), content);
export const notice = (tone, ...content) => h("div", { class: `notice ${tone}` }, content);
export const empty = (title, ...content) => h("div", { class: "empty" }, h("h2", {}, title), content);

export function table(headings, rows) {
  const heading = (text) => h("th", { scope: "col" }, text);
  const row = (cells) => h("tr", {}, ...cells.map((cell) => h("td", {}, cell)));
  return h("table", {}, h("thead", {}, h("tr", {}, headings.map(heading))), h("tbody", {}, rows.map(row)));
}

/** Text to paste elsewhere. */
export function snippet(text) {
  const code = h("code", {}, text);
  const copy = async ({ target }) => {
    getSelection().selectAllChildren(code);
    target.textContent = await navigator.clipboard.writeText(text).then(
      () => "Copied",
      () => "Selected",
    );
  };
  const button = h("button", { type: "button", "data-key": text, "aria-label": `Copy ${text}`, click: copy }, "Copy");
  return h("div", { class: "snippet" }, code, button);
}

/** A name can hold anything, and must stay one word in the shell that it is pasted into. */
export function command(...words) {
  const quoted = (word) => (/^[\w./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return snippet(["windlass", ...words].map(quoted).join(" "));
}

export function diff(lines) {
  const line = (text) => h("span", { class: { "+": "added", "-": "removed" }[text[0]] }, `${text}\n`);
  return lines?.length > 0 && h("pre", { class: "diff" }, lines.map(line));
}

export function pluginBadges({ state, hold, upgrade, migration, throttled, error }) {
  return [
    badge(state === "running" && error && !hold ? "degraded" : state),
    hold && badge("held", `${hold.version} held`),
    upgrade && badge("upgrading"),
    migration && badge("migrating"),
    throttled && badge("throttled"),
  ];
}

export function parentCounts({ name, parents }) {
  const states = STATES.filter((state) => parents[state]);
  if (states.length === 0) return h("p", { class: "muted" }, "No parents");
  const segment = (state) => h("span", { class: toneOf(state), style: { flexGrow: parents[state] } });
  const count = (state) =>
    link(pluginLink(name, { state }), h("i", { class: toneOf(state) }), `${number(parents[state])} ${state}`);
  return [
    h("div", { class: "stack", "aria-hidden": "true" }, states.map(segment)),
    h("p", { class: "counts" }, states.map(count)),
  ];
}

export function causeList({ name, causes }, most = Infinity) {
  const item = ({ state, reason, count, message, parents }) =>
    h(
      "li",
      {},
      link(pluginLink(name, { state, q: reason.startsWith("(") ? "" : reason }), badge(state, number(count)), reason),
      h("span", { class: "message" }, message),
      h(
        "span",
        { class: "names" },
        parents.map((parent) => link(parentLink(name, parent), keyOf(parent))),
        count > parents.length && h("span", {}, `and ${number(count - parents.length)} more`),
      ),
    );
  const rest = causes.length > most && h("li", {}, link(pluginLink(name), counted(causes.length - most, "more cause")));
  return causes.length > 0 && h("ul", { class: "causes" }, causes.slice(0, most).map(item), rest);
}

/** Passes and errors in the last minute. */
export function lastMinute(rates) {
  const recent = rates.slice(-RATE_SECONDS / INTERVAL_SECONDS);
  return { passes: sum(recent.map((one) => one.passes)), errors: sum(recent.map((one) => one.errors)) };
}

export function rateChart(rates) {
  const most = Math.max(4, ...rates.map((one) => one.passes));
  const height = (part, whole) => ({ height: `${(100 * part) / (whole || 1)}%` });
  const column = ({ passes, errors }) =>
    h("span", { style: height(passes, most) }, h("span", { class: "bad", style: height(errors, passes) }));
  const { passes, errors } = lastMinute(rates);
  const label = "Passes and errors in the last five minutes";
  return h(
    "div",
    { class: "rate" },
    h("div", { class: "chart", role: "img", "aria-label": label, title: label }, rates.map(column)),
    h(
      "p",
      { class: "muted" },
      `${number(passes)} passes/min · `,
      h("span", { class: errors > 0 && "alarm" }, `${number(errors)} errors/min`),
    ),
  );
}

export function blindSpots({ replicas, doubts }) {
  const silence = ({ name, error }) =>
    notice("warn", h("strong", {}, `The replica ${name} does not answer. `), `Its parents are not counted: ${error}`);
  const doubt = (text) => notice("bad", h("strong", {}, "This may be out of date. "), `${text}.`);
  return [...doubts.map(doubt), ...replicas.filter((replica) => replica.error).map(silence)];
}
