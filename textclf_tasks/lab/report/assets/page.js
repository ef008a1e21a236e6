// The overview, and which view the address asks for.
const byId = (id) => document.getElementById(id);
const BOLD = "Bold marks the best, and the rows that are not shown to differ from it: their gap is"
  + " small enough to come by chance, given these items and how many pairs are tested."
  + " That does not show them to be equal. AUC-mu, which label bias does not move, is explained under Method."
  + " Choose a score to see what lies behind it.";

function boardView(board, only, filter, sort) {
  const shown = board.columns
    .filter((column) => !only || column === only || !column.id)
    .sort((a, b) => Boolean(b.isSuite) - Boolean(a.isSuite));
  const by = shown.find((column) => column.title === sort.slice(1)) ?? only
    ?? shown.find((column) => column.isSuite);
  const sign = sort[0] === "+" ? 1 : -1;
  const cellOf = (cells, column) => cells[board.columns.indexOf(column)];
  // Empty cells stay last, and before them the scores that are not ranked.
  const place = ([, cells]) => (cellOf(cells, by).value == null ? 2 : +(cellOf(cells, by).rank === null));
  const order = (a, b) =>
    place(a) - place(b) || sign * (cellOf(a[1], by).value - cellOf(b[1], by).value);
  const heading = (column) => make("th",
    { scope: "col", "aria-sort": column === by && (sign > 0 ? "ascending" : "descending") },
    make("a", { href: address({ sort: (column === by && sign < 0 ? "+" : "-") + column.title }) }, column.title));
  const row = ([name, cells]) => make("tr", {},
    make("th", { scope: "row" }, name),
    shown.map((column) => scoreCell(cellOf(cells, column), column)),
    only && make("td", { class: "range" }, range(cellOf(cells, only))));
  const section = ({ heading: title, rows }) => {
    const kept = rows.filter(([name, cells]) =>
      (!cells.some((cell) => cell.score) || name.toLowerCase().includes(filter.toLowerCase()))
      && (!only || cellOf(cells, only).text));
    const span = { scope: "rowgroup", colspan: shown.length + 2 };
    if (!kept.length) return !title && make("tbody", {}, make("tr", {}, make("th", span, "No ranked row has that name.")));
    return make("tbody", {},
      title && make("tr", { class: "heading" }, make("th", span, make("span", {}, title))),
      (by ? kept.sort(order) : kept).map(row));
  };
  const subject = only ?? (shown[0].isSuite || shown.filter((c) => c.id).length === 1 ? shown[0] : null);
  return [
    scrolling(board.title,
      make("thead", {}, make("tr", {}, make("th", { scope: "col" }, "Model"), shown.map(heading),
        only && make("th", { scope: "col", class: "range" }, "From 0 to 100"))),
      board.sections.map(section)),
    note(BOLD),
    subject?.close.map(note),
    board.notes.map(note),
  ];
}

function scoreCell(cell, column) {
  if (!cell.score) return make("td", {}, cell.text);
  const link = make("a", { href: address({ score: cell.score, on: column.id }) }, cell.text);
  return make("td", { class: cell.top && "top" }, link,
    make("small", {}, cell.interval), cell.auc && make("small", {}, cell.auc));
}

function range({ value, ends }) {
  const [low, high] = ends ?? [value, value];
  return make("div", { "aria-hidden": "true" },
    make("span", { style: `left:${100 * low}%;width:${100 * (high - low)}%` }),
    make("b", { style: `left:${100 * value}%` }));
}

function scoreChart({ lines, levels, xTicks, ...others }) {
  const values = [...lines.flatMap((line) => line.slice(2).flat(2)), ...levels.map((level) => level[1])];
  const step = Math.max(...values) - Math.min(...values) > 50 ? 20 : 10;
  const low = Math.floor(Math.min(...values) / step) * step;
  const high = Math.max(Math.ceil(Math.max(...values) / step) * step, low + step);
  return chart({
    ...others, lines, xTicks, dots: true,
    yTicks: ticks(low, high, step),
    guides: levels.map(([name, level]) => [name, [xTicks[0][0], xTicks.at(-1)[0]], [level, level]]),
  });
}

const shotsChart = ({ metric, counts, ...others }) => scoreChart({
  ...others, across: "Shots", up: `${metric} (%)`, xTicks: counts.map((count, index) => [index, `${count}`]),
});

function fill(select, options, chosen) {
  select.replaceChildren(...options.map(([value, text]) => make("option", { value }, text)));
  select.value = chosen;
}

let before = {};
function show() {
  const now = state();
  const board = [now.view, data.first].map((title) => data.boards.find((b) => b.title === title)).find(Boolean);
  const tasks = board.columns.filter((column) => column.id);
  const [only, on] = [now.task, now.on].map((id) => tasks.find((column) => column.id === id));
  const isScore = Boolean(on && Object.hasOwn(on.scores, now.score));
  const focused = document.activeElement.closest("#board th, #score th")?.textContent;
  [byId("score").hidden, byId("overview").hidden] = [!isScore, isScore];
  if (isScore) {
    byId("score").replaceChildren(...present(scoreView(board, on, now.score, now.run)));
  } else {
    byId("verdict").textContent = (only ?? board).verdict;
    fill(byId("view"), data.boards.map(({ title }) => [title, title]), board.title);
    fill(byId("task"), [["", "All"], ...tasks.map(({ id, title }) => [id, title])], only?.id ?? "");
    if (byId("model").value !== (now.model ?? "")) byId("model").value = now.model ?? "";
    byId("board").replaceChildren(...present(boardView(board, only, now.model ?? "", now.sort ?? "")));
  }
  // Focus goes to a new view's heading, back to the score that was left, or stays where it was.
  const links = [...byId(isScore ? "score" : "board").querySelectorAll("a")];
  const left = !isScore && before.score && address({ score: before.score, on: before.on });
  if (isScore && (now.score !== before.score || now.on !== before.on)) {
    byId("score").querySelector("h2").focus({ preventScroll: true });
    scrollTo(0, 0);
  } else {
    links.find((link) => (left ? link.hash === left : link.textContent === focused))?.focus();
  }
  before = now;
}

for (const id of ["view", "task", "model"]) {
  byId(id).addEventListener("input", ({ target }) => {
    history[id === "model" ? "replaceState" : "pushState"](null, "", address({ [id]: target.value }));
    show();
  });
}
// A browser does not see that the first column, which stays put, may cover what has the focus.
document.addEventListener("focusin", ({ target }) => {
  const [frame, cell] = [target.closest(".scroll"), target.closest("td, th")];
  if (!frame || !cell?.cellIndex) return;
  const [box, names, all] = [cell, cell.parentElement.cells[0], frame].map((e) => e.getBoundingClientRect());
  frame.scrollLeft += Math.min(box.left - names.right, Math.max(box.right - all.right, 0));
});
byId("sweeps").append(...present([
  data.curves.length > 0 && [make("h2", {}, "Score against shots"), data.curves.map(shotsChart)],
  data.growth.map(({ title, across, charts }, index) => make("details", index ? {} : { open: "" },
    make("summary", {}, title),
    charts.map((each) => scoreChart({ ...each, across, up: "Score (%), 95% interval" })))),
  data.automation.map((table) => [make("h2", {}, table.title),
    plainTable(table.title, table.header, table.rows), note(table.note)]),
  data.templates.length > 0 && make("h2", {}, "Templates"),
  data.templates.map((table) => make("details", {}, make("summary", {}, table.title),
    plainTable(table.title, table.header, table.rows), note(table.note))),
]));
addEventListener("hashchange", show);
show();
