// Builds elements. Whatever is not an element becomes text, so no data can become markup.

export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

/** A part of a page that is drawn again only when its data changes, and keeps the focus and what was unfolded. */
export function region(draw) {
  const element = h("div", { class: "region" });
  let drawn;
  const chosen = new Map();
  element.addEventListener("click", ({ target }) => {
    const details = target.closest("summary")?.parentElement;
    if (details) chosen.set(details.dataset.key, !details.open);
  });
  const keyed = () => [...element.querySelectorAll("[data-key]")];
  const show = (data) => {
    const text = JSON.stringify(data);
    if (text === drawn) return;
    drawn = text;
    const focused = element.contains(document.activeElement) && document.activeElement.closest("[data-key]");
    element.replaceChildren(...present([draw(data)]));
    for (const one of keyed()) {
      if (one.tagName === "DETAILS") one.open = chosen.get(one.dataset.key) ?? one.open;
      if (focused && one.dataset.key === focused.dataset.key) {
        (one.querySelector(":scope > summary") ?? one).focus({ preventScroll: true });
      }
    }
  };
  return { element, show };
}
