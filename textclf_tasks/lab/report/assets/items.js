// Where systems go wrong: one run's mistakes, where two systems differ, and what nearly all miss.
const AT_A_TIME = 20;
const NEARLY_ALL = 0.8;

// It is most of the file, so it is read only when a view needs it.
let parsed;
const more = () => (parsed ??= JSON.parse(document.getElementById("more").textContent));

function unpacked([width, text]) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return Array.from(new { 1: Uint8Array, 2: Uint16Array, 4: Uint32Array }[width](bytes.buffer));
}

// A run's wrong answers, by the item's row, the most confident first.
function mistakesOf(run) {
  const packed = more().runs[run?.details];
  if (!packed) return null;
  const [items, said, sure] = [more().sets[packed.set], unpacked(packed.said), packed.sure && unpacked(packed.sure)];
  const wrong = unpacked(packed.rows).map((row, at) => [row, { said: items.answers[said[at]], sure: sure?.[at] }]);
  return { items, wrong: new Map(wrong) };
}

function itemList(id, items, rows, remark) {
  const [list, gold] = [make("ul", { id }), unpacked(items.gold)];
  const button = make("button", { type: "button" });
  const add = (count) => {
    const start = list.children.length;
    for (const row of rows.slice(start, start + count)) {
      list.append(make("li", { tabindex: -1 }, make("span", { class: "text" }, items.texts[row]),
        make("small", {}, `Gold: ${items.answers[gold[row]]}. ${remark(row)} Item ${items.ids[row]}.`)));
    }
    button.textContent = `Show more (${rows.length - list.children.length} left)`;
    button.hidden = list.children.length === rows.length;
    return list.children[start];
  };
  add(AT_A_TIME);
  button.onclick = () => add(list.children.length).focus();
  return [items.withheld && note(items.withheld), list, button];
}

function mistakeList(run) {
  const { items, wrong } = mistakesOf(run);
  const remark = ({ said, sure }) => `Predicted: ${said}${sure === undefined ? "" : ` (${sure}% sure)`}.`;
  return wrong.size ? itemList("mistakes", items, [...wrong.keys()], (row) => remark(wrong.get(row))) : note("It made none.");
}

// Each test that a column has, as its two rows' names, why it came out so, and the test's name.
function testsOf(column) {
  const names = column.names;
  return more().tests[column.tests].map(([first, second, why, test]) => [names[first], names[second], why, data.tests[test]]);
}

const testItem = ([first, second, why, test]) =>
  make("li", {}, make("b", {}, `${first} − ${second}`), make("br", {}), why, make("small", {}, test));

function chooser(label, key, options, chosen, kept = {}) {
  const select = make("select", { id: `choose-${key}`, oninput: () => { location.hash = address({ ...kept, [key]: select.value }); } });
  fill(select, options, chosen);
  return make("label", {}, `${label} `, select);
}

const taskChooser = (columns, column, kept) => chooser("Task", "on", columns.map(({ id, title }) => [id, title]), column.id, kept);

function pairView(board, column, asked) {
  const names = column.names;
  const first = names.includes(asked.a) ? asked.a : names[0];
  const second = names.includes(asked.b) ? asked.b : names.find((name) => name !== first) ?? first;
  const [options, both] = [names.map((name) => [name, name]), { a: first, b: second }];
  const test = testsOf(column).find((each) => first !== second && [first, second].every((name) => each.slice(0, 2).includes(name)));
  const runs = [first, second].map((name) => column.scores[name].runs ?? []);
  const [one, other] = runs.map((own) => mistakesOf(own[0]));
  const rows = one && other
    ? [...new Set([...one.wrong.keys(), ...other.wrong.keys()])].filter((row) => one.wrong.get(row)?.said !== other.wrong.get(row)?.said)
    : [];
  const only = (own, rival) => rows.filter((row) => !own.wrong.has(row) && rival.wrong.has(row)).length;
  const answer = (name, side, row) => `${name}: ${side.wrong.get(row)?.said ?? "right"}.`;
  return [
    make("h2", { tabindex: -1 }, "Two systems"),
    make("div", { class: "controls" }, taskChooser(board.columns.filter((each) => each.id), column, both),
      chooser("First", "a", options, first, both), chooser("Second", "b", options, second, both)),
    test ? make("ul", { id: "test" }, testItem(test)) : note("These two have no test: choose two rows that are ranked, and have samples."),
    one && other ? [
      make("h3", {}, `The ${rows.length} items on which they differ`),
      make("p", { id: "wins" }, `Only ${first} is right on ${only(one, other)}, and only ${second} on ${only(other, one)}.`),
      runs.some((own) => own.length > 1) && note(`The test takes all their runs, and this list only the first of each: ${runs.map((own) => own[0].name).join("; ")}.`),
      itemList("differing", one.items, rows.sort((a, b) => a - b), (row) => `${answer(first, one, row)} ${answer(second, other, row)}`),
    ] : note(column.isSuite ? "Choose a task to see the items on which they differ." : "The page lacks the items of one of them; see items.csv."),
  ];
}

function hardView(board, column) {
  const systems = Object.values(column.scores).filter((score) => score.isRanked).map((score) => mistakesOf(score.runs[0])).filter(Boolean);
  const answers = new Map();
  for (const { wrong } of systems) {
    for (const [row, { said }] of wrong) answers.set(row, [...answers.get(row) ?? [], said]);
  }
  const commonest = (row) => {
    const counts = new Map();
    for (const said of answers.get(row)) counts.set(said, (counts.get(said) ?? 0) + 1);
    return [...counts].sort((a, b) => b[1] - a[1])[0];
  };
  const agreed = new Map([...answers].filter(([, said]) => said.length >= NEARLY_ALL * systems.length).map(([row]) => [row, commonest(row)]));
  const rows = [...agreed.keys()].sort((a, b) => agreed.get(b)[1] - agreed.get(a)[1] || a - b);
  const remark = (row) => `${answers.get(row).length} of ${systems.length} miss it, and ${agreed.get(row)[1]} say ${agreed.get(row)[0]}.`;
  return [
    make("h2", { tabindex: -1 }, "Items that nearly all systems miss"),
    make("div", { class: "controls" }, taskChooser(board.columns.filter((each) => each.id && !each.isSuite), column)),
    make("p", {}, `${rows.length} items are missed by at least four in five of the ${systems.length} ranked systems, each in its first run.`
      + " Where strong systems agree on another answer, the gold label is often the wrong one."),
    rows.length > 0 && itemList("hard", systems[0].items, rows, remark),
  ];
}
