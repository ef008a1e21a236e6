// What the views are built from. Text only ever goes in as text.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const SVG_TAGS = ["svg", "polyline", "line", "text", "circle"];

function make(tag, attributes, ...children) {
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (parts) => parts.flat(Infinity).filter((part) => part || part === 0);
const note = (text) => text && make("p", { class: "note" }, text);

// The address holds the whole state. A link names its view, since a later report may open on another.
let shownView;
const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
function address(changes) {
  const kept = Object.entries({ ...state(), view: shownView, part: "", ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(kept)}`;
}

function fill(select, options, chosen) {
  select.replaceChildren(...options.map(([value, text]) => make("option", { value }, text)));
  select.value = chosen;
}

function scrolling(label, ...parts) {
  const attributes = { class: "scroll", tabindex: 0, role: "group", "aria-label": label };
  return make("div", attributes, make("table", {}, ...parts));
}

function plainTable(label, header, rows, cell = (text) => make("td", { class: text.length > 24 && "prose" }, text)) {
  const line = ([name, ...cells]) =>
    cells.length
      ? make("tr", {}, make("th", { scope: "row" }, name), cells.map((each) => cell(each, cells)))
      : make("tr", { class: "heading" }, make("th", { scope: "rowgroup", colspan: header.length }, make("span", {}, name)));
  return scrolling(
    label,
    make("thead", {}, make("tr", {}, header.map((name) => make("th", { scope: "col" }, make("span", {}, name))))),
    make("tbody", {}, rows.map(line)),
  );
}

// Curves in percent on both axes, each as [name, xs, ys]. The legend is text, so that it wraps.
function curves({ title, across, up, lines, dots = false }) {
  const [x, y] = [(value) => 46 + 2.8 * value, (value) => 208 - 1.98 * value];
  const path = (xs, ys) => xs.map((value, index) => `${x(value)},${y(ys[index])}`).join(" ");
  const ink = (index) => `color:var(--line${index})`;
  return make("figure", { class: "curves" },
    make("figcaption", {}, title),
    make("svg", { viewBox: "0 0 340 250", role: "img", "aria-label": title },
      [0, 25, 50, 75, 100].map((value) => [
        make("line", { x1: x(0), x2: x(100), y1: y(value), y2: y(value) }),
        make("text", { x: 40, y: y(value) + 4, "text-anchor": "end" }, value),
        make("text", { x: x(value), y: 226 }, value),
      ]),
      make("text", { x: 186, y: 245 }, across),
      make("text", { transform: "translate(12,109) rotate(-90)" }, up),
      make("polyline", { class: "diagonal", points: path([0, 100], [0, 100]) }),
      lines.map(([, xs, ys], index) => [
        make("polyline", { style: ink(index), points: path(xs, ys) }),
        dots && xs.map((value, at) => make("circle", { style: ink(index), cx: x(value), cy: y(ys[at]), r: 3 })),
      ]),
    ),
    make("ul", { class: "legend" },
      lines.map(([name], index) => name && make("li", {}, make("i", { style: ink(index) }, "●"), name))),
  );
}
