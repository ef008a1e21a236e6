// The overview, and which view the address asks for.
const byId = (id) => document.getElementById(id);
const CLOSED = { page: "", score: "", on: "", run: "", a: "", b: "" };
const BOLD = "Bold marks the rows that may be the best: it runs from the top down to the lowest row"
  + " that no other is shown to beat."
  + " That does not show them to be equal. AUC-mu, which label bias does not move, is explained with the method."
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
    shown.map((column) => scoreCell(cellOf(cells, column), column)));
  const section = ({ heading: title, rows }) => {
    const kept = rows.filter(([name, cells]) =>
      (!cells.some((cell) => cell.score) || hasWords(name, filter))
      && (!only || cellOf(cells, only).text));
    const span = { scope: "rowgroup", colspan: shown.length + 1 };
    if (!kept.length) return !title && make("tbody", {}, make("tr", {}, make("th", span, "No ranked row has those words.")));
    return make("tbody", {},
      title && make("tr", { class: "heading" }, make("th", span, make("span", {}, title))),
      (by ? kept.sort(order) : kept).map(row));
  };
  return scrolling(board.title,
    make("thead", {}, make("tr", {}, make("th", { scope: "col" }, "Model"), shown.map(heading))),
    board.sections.map(section));
}

const hasWords = (name, filter) => filter.toLowerCase().split(/[\s,]+/).every((word) => name.toLowerCase().includes(word));

function scoreCell(cell, column) {
  if (!cell.score) return make("td", {}, cell.text);
  const link = make("a", { href: address({ ...CLOSED, score: cell.score, on: column.id }) }, cell.text);
  return make("td", { class: cell.top && "top" }, link,
    make("small", {}, cell.interval), cell.auc && make("small", {}, `AUC-mu ${cell.auc}`));
}

function plotView(column, asked, filter) {
  const charts = column.charts.map((number) => data.charts[number]);
  const chosen = asked === "Scores" ? null : charts.find((each) => each.across === asked) ?? charts[0];
  const options = charts.map(({ across }) => [across, `Score against ${across[0].toLowerCase()}${across.slice(1)}`]);
  return [
    filtered(chosen?.svg ?? column.plot, filter),
    charts.length > 0 && chooser("Plot", "plot", [...options, ["Scores", "Scores"]], chosen?.across ?? "Scores"),
    column.cheapest.map((text) => make("p", { class: "cheapest" }, text)),
  ];
}

// A panel, which comes drawn and escaped, with only the systems that hold the filter's words.
function filtered(drawn, filter) {
  const svg = new DOMParser().parseFromString(drawn, "text/html").querySelector("svg");
  const systems = [...svg.querySelectorAll("[data-name]")];
  const others = systems.filter((each) => !hasWords(each.dataset.name, filter));
  if (filter.trim() && others.length < systems.length) {
    others.forEach((each) => each.remove());
    if (svg.querySelector("[display]")) {  // Some were grey, and all must now be told apart.
      const kept = [...svg.querySelectorAll("[data-name]")];
      const names = [...new Set(kept.map((each) => each.dataset.name))];
      for (const each of kept) each.style.cssText = `color:var(--line${names.indexOf(each.dataset.name) % 8});opacity:1`;
    }
    svg.querySelectorAll("[display]").forEach((each) => each.removeAttribute("display"));
    svg.firstChild.textContent = svg.firstChild.textContent.replace(/ \(\d+ of \d+ named\)$/, "");
    const rows = svg.querySelector(".rows");
    const top = (number) => Number(rows.dataset.top) + number * rows.dataset.height;
    [...rows.children].forEach((row, number) => row.setAttribute("transform", `translate(0,${top(number)})`));
    svg.viewBox.baseVal.height = top(rows.children.length) + 4;
  }
  return make("figure", {}, svg);
}

const put = (element, ...parts) => element.replaceChildren(...present(parts));

function overview(board, tasks, now) {
  const only = tasks.find((column) => column.id === now.task);
  const subject = only ?? tasks.find((column) => column.isSuite)
    ?? tasks.reduce((most, column) => (column.names.length > most.names.length ? column : most));
  const link = (page, column, text) => make("a", { href: address({ ...CLOSED, page, on: column.id }) }, text);
  byId("verdict").textContent = (only ?? board).verdict;
  fill(byId("view"), data.boards.map(({ title }) => [title, title]), board.title);
  fill(byId("task"), [["", "All"], ...tasks.map(({ id, title }) => [id, title])], only?.id ?? "");
  if (byId("model").value !== (now.model ?? "")) byId("model").value = now.model ?? "";
  put(byId("board"), boardView(board, only, now.model ?? "", now.sort ?? ""), board.marks.map(note));
  put(byId("plot"), plotView(subject, now.plot, now.model ?? ""));
  put(byId("further"), subject.names.length > 1 && [
    link("pair", subject, "Compare two systems"),
    link("hard", subject.isSuite ? tasks[0] : subject, "Items that nearly all systems miss"),
  ]);
  put(byId("reading").lastChild, note(BOLD), subject.close.map(note), board.notes.map(note));
}

// The view behind the overview that the address asks for, if any.
function innerView(board, on, now) {
  if (on && Object.hasOwn(on.scores, now.score)) return scoreView(board, on, now.score, now.run);
  if (on && now.page === "pair") return pairView(board, on, now);
  return on && !on.isSuite && now.page === "hard" && hardView(board, on);
}

// What the address asks for that this report lacks, if anything.
function lacking(board, now) {
  const column = (id) => board.columns.find((each) => each.id === id);
  if (now.view && now.view !== board.title) return `the view “${now.view}”`;
  const task = now.on || now.task;
  if (task && !column(task)) return `the task ${task} in this view`;
  const name = [now.score, now.a, now.b].find((each) => each && !column(now.on)?.names.includes(each));
  return name && `a score for ${name} on this task`;
}

let before = {};
function show() {
  const now = state();
  const board = [now.view, data.first].map((title) => data.boards.find((b) => b.title === title)).find(Boolean);
  const tasks = board.columns.filter((column) => column.id);
  const { id: control } = document.activeElement;
  const focused = document.activeElement.closest("#board th, #score th")?.textContent;
  const missing = lacking(board, now);
  [shownView, byId("missing").hidden] = [board.title, !missing];
  byId("missing").textContent = missing ? `This report does not have ${missing}.` : "";
  const inner = (now.view ?? shownView) === shownView && innerView(board, tasks.find((column) => column.id === now.on), now);
  [byId("score").hidden, byId("overview").hidden] = [!inner, Boolean(inner)];
  if (inner) put(byId("score"), make("p", {}, make("a", { href: address(CLOSED) }, "← The leaderboard")), inner);
  else overview(board, tasks, now);
  // Focus stays on its control, goes to a new view's heading, or back to the link that was taken.
  const links = [...byId(inner ? "score" : "overview").querySelectorAll("a")];
  const left = !inner && before.on && address(before.score ? { score: before.score, on: before.on } : { page: before.page, on: before.on });
  if (inner && byId(now.part)) {
    byId(now.part).focus();
    byId(now.part).scrollIntoView();
  } else if (control.startsWith("choose-") && byId(control)?.checkVisibility()) {
    byId(control).focus();
  } else if (inner && ["page", "score", "on"].some((key) => now[key] !== before[key])) {
    byId("score").querySelector("h2").focus({ preventScroll: true });
    scrollTo(0, 0);
  } else {
    links.find((link) => (left ? link.hash === left : link.textContent === focused))?.focus();
  }
  before = now;
}

for (const id of ["view", "task", "model"]) {
  byId(id).addEventListener("input", ({ target }) => {
    history[id === "model" ? "replaceState" : "pushState"](null, "", address({ ...CLOSED, [id]: target.value }));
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
put(byId("tables"), data.tables.map((table) => make("details", {}, make("summary", {}, table.title),
  plainTable(table.title, table.header, table.rows), note(table.note))));
addEventListener("hashchange", show);
show();
