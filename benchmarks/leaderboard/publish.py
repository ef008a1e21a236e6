"""Rebuilds the leaderboard from its records: the page, the pictures, and the tables in the docs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from textclf_tasks.lab.analysis.ablation import Ablation
from textclf_tasks.lab.analysis.declared import has_declared_training
from textclf_tasks.lab.analysis.flags import FlagKind
from textclf_tasks.lab.analysis.leaderboard import Board
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.analysis.standing import RECORDS
from textclf_tasks.lab.report.contents import Report, build_report
from textclf_tasks.lab.report.figure import draw
from textclf_tasks.lab.report.files import write_report
from textclf_tasks.lab.report.markdown import escape, marked_score
from textclf_tasks.lab.report.published import PUBLISHED
from textclf_tasks.lab.report.svg import COLOURS
from textclf_tasks.lab.report.tables import MARKS, declared_mark, entry_cell
from textclf_tasks.lab.runs.formatting import compact, points, span
from textclf_tasks.lab.runs.lookup import TaskLookup
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.spec.catalog import load_task, suite

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PAGES = ROOT / "README.md", ROOT / "docs" / "leaderboard.md"
TITLES = [load_task(name).title for name in suite()]
GREY = "#777777"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "textclf",  # so that the same picture is the same file
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# The lines of the learning curve, which has no room for all.
CURVES = "SmolLM2", "embedding", "tfidf_logreg"
# Each neural baseline's row, and the published system that it follows.
PAPERS = {
    "textcnn static": "CNN-static",
    "textcnn non-static": "CNN-non-static",
    "textcnn multichannel": "CNN-multichannel",
    "blstm_2dcnn cased": "BLSTM-2DCNN",
    "blstm_all_items cased epochs=17": "BLSTM-2DCNN",
}


def grid(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["--:"] * len(header[1:])], *rows]
    padded = ([*line, *[""] * (len(header) - len(line))] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def score(entry: Entry) -> str:
    return marked_score(entry_cell(entry))


def size(entry: Entry) -> str:
    return compact(entry.parameters) if entry.parameters else ""


def boards_of(report: Report) -> tuple[Board, Board]:
    by_shots = {board.setting.shots: board for board in report.boards}
    return by_shots[0], by_shots[6]


def suite_rows(report: Report) -> dict[str, list[Entry | None]]:
    """Each pretrained system's mean with no shots and with six, the best first."""
    means = [board.mean.entries for board in boards_of(report)]
    rows = {name: [each.get(name) for each in means] for name in {**means[0], **means[1]}}
    # Counting the words of six examples is little better than guessing.
    pretrained = (name for name in rows if name not in boards_of(report)[1].mean.supervised)
    best = sorted(pretrained, key=lambda name: -max(e.value for e in rows[name] if e))
    return {name: rows[name] for name in best}


def suite_table(report: Report) -> str:
    def cells(entry: Entry | None) -> list[str]:
        if entry is None:
            return ["", ""]
        return [f"{score(entry)} {span(*entry.interval)}", points(entry.auc.value)]

    rows = [
        [escape(name), size(zero or six), *cells(zero), *cells(six)]
        for name, (zero, six) in suite_rows(report).items()
    ]
    return grid(["System", "Parameters", "No shots", "Its AUC-mu", "Six shots", "Its AUC-mu"], rows)


def task_table(board: Board, supervised: bool = False) -> str:
    columns = [each.supervised if supervised else each.entries for each in board.columns]
    rows = [
        [escape(name), *(score(each[name]) for each in columns), str(mean.rank or size(mean))]
        for name, mean in columns[-1].items()
    ]
    if not supervised:
        rows.append(["*Majority class*", *(points(each.majority) for each in board.columns)])
    return grid(["System", *TITLES, "Mean", "Parameters" if supervised else "Rank"], rows)


def learning_of(report: Report) -> list[Ablation]:
    """Each learning task's, first that of TREC, which has the most systems."""
    return sorted((e for e in report.ablations if e.per_class), key=lambda each: -len(each.rows))


def learning_table(ablations: Sequence[Ablation]) -> str:
    def cell(entry: Entry | None) -> str:
        return f"{score(entry)} \u00b1{points(entry.error)}" if entry else ""

    shots, rows = ablations[0].shots, []
    for each in ablations:
        task = f"`{each.column.task}`: " if ablations[1:] else ""
        for row in sorted(each.rows, key=lambda row: -max(e.value for e in row.entries.values())):
            rows.append([task + escape(row.model), *(cell(row.entries.get(k)) for k in shots)])
    return grid(["Shots of each class", *map(str, shots)], rows)


def draw_learning(ablation: Ablation, path: Path) -> None:
    rows = [row for row in ablation.rows if row.model.startswith(CURVES)]
    path.write_bytes(draw(replace(ablation, rows=rows))["svg"])


def exposure_table(report: Report) -> str:
    rows = [
        [
            escape(each.system.partition(",")[0])
            + (MARKS[FlagKind.DECLARED] if has_declared_training(each.run) else ""),
            *map(points, (*each.scores, each.comparison.gap.value, each.detectable)),
            each.corrected_p,
        ]
        for each in sorted(report.gaps, key=lambda each: -each.comparison.gap.value)
    ]
    return grid(
        ["System", "Training items", "Test items", "Gap", "Could show", "Corrected p"], rows
    )


def neural_table(report: Report) -> str:
    (board,) = report.boards
    published = {each.system: each.scores for each in PUBLISHED}
    rows = []
    for name in sorted(board.systems()):
        paper, cells = published.get(PAPERS.get(name, ""), {}), []
        for task, column in board.tasks.items():
            entry, theirs = column.entries.get(name), f" ({paper[task]})" if task in paper else ""
            cells.append(f"{points(entry.value)} {span(*entry.interval)}{theirs}" if entry else "")
        rows.append([escape(name), *cells])
    return grid(["Baseline", *(column.title for column in board.columns)], rows)


def tables(report: Report) -> dict[str, str]:
    zero, six = boards_of(report)
    trec, *others = learning_of(report)
    return {
        "suite": suite_table(report),
        "no shots": task_table(zero),
        "six shots": task_table(six),
        "all the data": task_table(zero, supervised=True),
        "learning": learning_table([trec]),
        "other learning": learning_table(others),
        "exposure": exposure_table(report),
        "neural": neural_table(build_report([HERE / "neural"], texts=False, lookup=_OneBoard())),
    }


def with_tables(page: str, tables: dict[str, str]) -> str:
    """Returns the page with each table between its markers."""
    marked = r"(<!-- table: (.+?) -->\n).*?(<!-- end -->)"
    return re.sub(marked, lambda m: f"{m[1]}\n{tables[m[2]]}\n\n{m[3]}", page, flags=re.DOTALL)


def draw_means(report: Report, path: Path) -> None:
    rows = suite_rows(report)
    means = boards_of(report)[0].mean
    trained = next(iter(means.supervised.values()))
    chance = {"Score": means.majority, "AUC-mu": 0.5}
    figure = Figure(figsize=(8.4, 1.5 + 0.28 * len(rows)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    measures = {"Score": lambda entry: entry, "AUC-mu": lambda entry: entry.auc}
    for axes, (title, of) in zip(panels, measures.items(), strict=True):
        for side, (label, marker) in enumerate({"No shots": "o", "Six shots": "s"}.items()):
            found = [(n, of(each[side])) for n, each in enumerate(rows.values()) if each[side]]
            heights = [n + 0.3 * side - 0.15 for n, _ in found]
            ends = ([100 * entry.interval[end] for _, entry in found] for end in (0, 1))
            axes.hlines(heights, *ends, color=COLOURS[side])
            values = [100 * entry.value for _, entry in found]
            axes.plot(values, heights, marker, color=COLOURS[side], ms=4, label=label)
        label = f"{trained.system}, trained on all the data"
        axes.axvline(100 * of(trained).value, color=GREY, linestyle="--", lw=1, label=label)
        axes.axvline(100 * chance[title], color=GREY, linestyle=":", lw=1, label="Majority class")
        axes.set_xlabel(f"{title} (%)")
        axes.grid(axis="y", color="#eeeeee")
    firsts = (zero or six for zero, six in rows.values())
    names = [f"{each.system}{declared_mark(each)} ({size(each)})" for each in firsts]
    panels[0].set_yticks(range(len(rows)), names)
    panels[0].invert_yaxis()
    figure.supxlabel("Means over the six robust tasks, with 95% intervals", size=9)
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


class _OneBoard(TaskLookup):
    """Keeps the neural baselines' records of 20NG's version 1 in one table with the others."""

    def has_older_data(self, run: Run) -> bool:
        return False


def ranked() -> Report:
    return build_report([RECORDS], texts=False)


if __name__ == "__main__":
    report = ranked()
    write_report(report, ROOT / "report")
    with matplotlib.rc_context(STYLE):
        draw_means(report, ROOT / "docs" / "leaderboard.svg")
    draw_learning(learning_of(report)[0], ROOT / "docs" / "learning.svg")
    rebuilt = tables(report)
    for path in PAGES:
        path.write_text(with_tables(path.read_text("utf-8"), rebuilt), "utf-8")
    for board in boards_of(report):
        tests = [each for each in board.mean.comparisons if all(e.rank for e in each.entries)]
        widths = [entry.interval[1] - entry.interval[0] for entry in board.mean.tested]
        print(
            f"{board.title}: the means' intervals are {points(min(widths))} to "
            f"{points(max(widths))} points wide, and {sum(each.differs for each in tests)} of "
            f"{len(tests)} pairs are told apart."
        )
    print(f"Open {ROOT / 'report' / 'index.html'}")
