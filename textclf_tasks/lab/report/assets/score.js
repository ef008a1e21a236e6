// What lies behind one score.
const NEIGHBOURS = 6; // A score shows its tests against the leader and this many rows on either side.

function scoreView(board, column, name, chosen) {
  const score = column.scores[name];
  const cellIn = (each) => board.sections
    .flatMap((section) => section.rows)
    .map(([, cells]) => cells[board.columns.indexOf(each)])
    .find((cell) => cell.score === name);
  const cell = cellIn(column);
  const run = score.runs && (score.runs.find((each) => each.name === chosen) ?? score.runs[0]);
  const names = column.names;
  const isNear = (other) => other === names[0] || Math.abs(names.indexOf(other) - names.indexOf(name)) <= NEIGHBOURS;
  const tests = testsOf(column).filter(([a, b]) => (a === name && isNear(b)) || (b === name && isNear(a)));
  const setting = score.isTrained ? "trained on all the data" : board.title;
  return [
    make("h2", { tabindex: -1 }, `${name}: ${cell.text} ${cell.interval}`),
    make("p", {}, `${column.title}, ${setting}. `, score.flags.length > 0 && `Flags: ${score.flags.join("; ")}.`),
    run ? runsOf(score, run) : plainTable(
      "Its tasks",
      ["Task", "Score"],
      board.columns.filter((each) => each.scores && each !== column).map((each) => [
        each.title,
        make("a", { href: address({ on: each.id }) }, cellIn(each).text),
      ]),
    ),
    tests.length > 0 && [
      make("h3", {}, "Against the leader and the rows near it"),
      make("ul", {}, tests.map(testItem)),
      make("a", { href: address({ ...CLOSED, page: "pair", on: column.id, a: name }) }, "Compare it with any system"),
    ],
  ];
}

function runsOf(score, run) {
  const link = (each) => make("a",
    { href: address({ run: each.name }), "aria-current": each === run && "true" }, each.name);
  const details = more().details[run.details];
  return [
    make("h3", {}, score.runs.length > 1 ? "Its runs" : "Its run"),
    plainTable("Runs", ["Run", "Score"], score.runs.map((each) => [link(each), each.score])),
    make("h3", {}, "Run it again"),
    score.command ? copyable(score.command) : note("These predictions were imported, or come from Inspect, whose log has its command."),
    score.lacking.length > 0 && note(`Add what the record does not hold: ${score.lacking.join("; ")}.`),
    details ? runView(run, details) : note("This run has no samples, or its details are only in report.json and items.csv."),
  ];
}

function copyable(text) {
  const block = make("pre", { id: "command" }, text);
  const button = make("button", { type: "button", "aria-live": "polite" }, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(block);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected: press Ctrl+C";
    }
  };
  return [block, button];
}

function runView(run, details) {
  const shaded = (count, row) => make("td",
    { class: "shade", style: `--share:${count / (row.reduce((a, b) => a + b) || 1)}` }, count);
  return [
    make("h3", {}, details.roc.length ? "Its mistakes, the most confident first" : "Its mistakes"),
    note(`From here on: ${run.name}. ${details.metrics}`),
    make("p", {}, make("a", { href: address({ part: "matrix" }) }, "Go to its confusion matrix")),
    mistakeList(run),
    details.confused.length > 0 && [
      make("h3", {}, "Most confused pairs"),
      plainTable("Most confused pairs", ["Gold → predicted", "Items", "% of gold"],
        details.confused.map(([gold, said, ...counts]) => [`${gold} → ${said}`, ...counts])),
    ],
    details.prompt && [
      make("h3", {}, "The exact prompt"),
      details.prompt[0] && make("pre", { id: "prompt" }, details.prompt[0]),
      note(details.prompt[1]),
    ],
    make("h3", {}, "By class"),
    plainTable("Scores by class", ["Class", "Precision", "Recall", "F1", "Items", "AUC"], details.classes),
    make("h3", { id: "matrix", tabindex: -1 }, "Confusion matrix"),
    note(details.confusion.note) ?? make("div", { class: "matrix" },
      plainTable("Confusion matrix", details.confusion.header, details.confusion.rows, shaded)),
    details.roc.length > 0 && curves({ title: "ROC, each class against the rest",
      across: "False positives (%)", up: "True positives (%)", lines: details.roc }),
    details.reliability && curves({ title: "Is it as sure as it is right?",
      across: "Confidence (%)", up: "Accuracy (%)", lines: [["", ...details.reliability]], dots: true }),
    note(details.model),
    make("p", { class: "note" }, make("code", {}, details.signature)),
  ];
}
