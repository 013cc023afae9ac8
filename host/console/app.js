// Shows the view that the link names, and keeps it current.

import { h } from "./dom.js";
import { fleetView } from "./fleet.js";
import { Refusal } from "./host.js";
import { parentView } from "./parent.js";
import { pluginView } from "./plugin.js";
import { currentRoute } from "./routes.js";
import { empty, link } from "./widgets.js";

const INTERVAL_MS = 2000;
/** The pause is at least this many times as long as the answer took, so that a console never keeps a host busy. */
const REST = 10;
const MAX_INTERVAL_MS = 15_000;

const [main, trail, live, outage, themeButton] = ["view", "trail", "live", "outage", "theme"].map((id) =>
  document.getElementById(id),
);
let view;
let timer;

function open() {
  const { parts, query } = currentRoute();
  const [name, ...rest] = parts;
  const unknown = {
    trail: [],
    element: h("div", {}),
    refresh: () => Promise.reject(new Refusal("There is no such page.")),
  };
  if (name === "plugin" && rest.length === 1 && rest[0]) view = pluginView(rest[0], query, refresh);
  else if (name === "parent" && rest.length === 4) view = parentView(rest);
  else view = name ? unknown : fleetView();
  const crumb = ([text, href]) => (href ? link(href, text) : h("span", { "aria-current": "page" }, text));
  trail.replaceChildren(...[["Fleet", view.trail.length > 0 && "#/"], ...view.trail].map(crumb));
  document.title = [...view.trail.map(([text]) => text).reverse(), "Windlass"].join(" · ");
  main.replaceChildren(h("p", { class: "muted" }, "Loading…"));
  refresh();
}

/** One request at a time for a view, so that an old answer never replaces a newer one. */
async function refresh() {
  const current = view;
  current.isDue = true;
  if (current.isBusy) return;
  clearTimeout(timer);
  [current.isBusy, current.isDue] = [true, false];
  const started = performance.now();
  const failure = await current.refresh().catch((error) => error);
  current.isBusy = false;
  if (current !== view) return;
  const isGone = failure instanceof Error && !(failure instanceof Refusal);
  showConnection(isGone && failure);
  if (failure instanceof Refusal) main.replaceChildren(empty("Nothing to show", h("p", {}, failure.message)));
  else if (!isGone && main.firstChild !== current.element) main.replaceChildren(current.element);
  const pause = Math.min(Math.max(INTERVAL_MS, isGone ? 0 : REST * (performance.now() - started)), MAX_INTERVAL_MS);
  timer = setTimeout(() => document.hidden || refresh(), current.isDue ? 0 : pause);
}

function showConnection(failure) {
  live.textContent = failure ? "Offline" : "Live";
  document.body.classList.toggle("offline", Boolean(failure));
  if (failure && outage.hidden) {
    const cause = failure.name === "Error" && h("small", {}, failure.message);
    const since = `What you see is from ${new Date().toLocaleTimeString()}. Trying again…`;
    outage.replaceChildren(h("div", {}, h("strong", {}, "The host does not answer. "), since, cause));
  }
  outage.hidden = !failure;
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  themeButton.textContent = theme === "dark" ? "Light theme" : "Dark theme";
}

const system = matchMedia("(prefers-color-scheme: dark)");
const followTheme = () => setTheme(localStorage.getItem("theme") ?? (system.matches ? "dark" : "light"));
system.addEventListener("change", followTheme);
themeButton.addEventListener("click", () => {
  localStorage.setItem("theme", document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  followTheme();
});
addEventListener("hashchange", () => {
  open();
  main.focus();
});
addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key === "/" && search && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
followTheme();
open();
