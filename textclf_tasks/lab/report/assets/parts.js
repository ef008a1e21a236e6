// What the views are built from. Text only ever goes in as text.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const SVG_TAGS = ["svg", "polyline", "line", "text", "title"];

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

// The address holds the whole state.
const state = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
function address(changes) {
  const kept = Object.entries({ ...state(), ...changes }).filter(([, value]) => value);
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
    make("tr", {}, make("th", { scope: "row" }, name), cells.map((each) => cell(each, cells)));
  return scrolling(
    label,
    make("thead", {}, make("tr", {}, header.map((name) => make("th", { scope: "col" }, make("span", {}, name))))),
    make("tbody", {}, rows.map(line)),
  );
}

// Each line is [name, xs, ys, intervals, style], and each guide likewise. A style is a colour and a
// marker, or null for a line with no key. The legend is text, so that it wraps.
function chart({ title, across, up, xTicks, yTicks, lines, guides = [], dots = false }) {
  const scale = (value, ticks, from, to) =>
    from + ((to - from) * (value - ticks[0][0])) / (ticks.at(-1)[0] - ticks[0][0] || 1);
  const x = (value) => scale(value, xTicks, dots ? 62 : 46, dots ? 314 : 326);
  const y = (value) => scale(value, yTicks, 208, 10);
  const path = (xs, ys) => xs.map((value, index) => `${x(value)},${y(ys[index])}`).join(" ");
  const ink = (style) => (style === null ? "color:var(--faint);opacity:.5" : `color:var(--line${style % 8})`);
  const marker = (style) => "●■▲◆▼"[Math.floor((style ?? 0) / 8) % 5];
  const key = (name, attributes, sign) => name && make("li", {}, make("i", attributes, sign), name);
  return make("figure", {},
    make("figcaption", {}, title),
    make("svg", { viewBox: "0 0 340 250", role: "img", "aria-label": title },
      yTicks.map(([value, text]) => [
        make("line", { x1: 46, x2: 326, y1: y(value), y2: y(value) }),
        make("text", { x: 40, y: y(value) + 4, "text-anchor": "end" }, text),
      ]),
      xTicks.map(([value, text]) => make("text", { x: x(value), y: 226 }, text)),
      make("text", { x: 186, y: 245 }, across),
      make("text", { transform: "translate(12,109) rotate(-90)" }, up),
      guides.map(([, xs, ys], index) =>
        make("polyline", { class: `guide${index}`, points: path(xs, ys) })),
      lines.map(([name, xs, ys, spans = [], style], index) => {
        const own = style === undefined ? index : style;
        return [
          spans.map((span, at) => make("polyline",
            { class: "interval", style: `${ink(own)};opacity:.5`, points: path(span.map(() => xs[at]), span) })),
          make("polyline", { style: ink(own), points: path(xs, ys) }),
          dots && xs.map((value, at) => make("text",
            { class: "marker", style: ink(own), x: x(value), y: y(ys[at]) }, marker(own), make("title", {}, name))),
        ];
      }),
    ),
    make("ul", { class: "legend" },
      lines.map(([name, , , spans, style], index) => (style !== null || spans.length > 0) && key(name, { style: ink(style === undefined ? index : style) }, marker(style))),
      guides.map(([name], index) => key(name, { class: `guide${index}` })),
    ),
  );
}

const ticks = (from, to, step) =>
  Array.from({ length: (to - from) / step + 1 }, (_, n) => [from + n * step, `${from + n * step}`]);
