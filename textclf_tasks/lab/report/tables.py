"""Boards as tables of plain text, which each format then escapes in its own way."""

from collections import defaultdict
from dataclasses import dataclass, field

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.choose_on_dev import setting_in_words
from textclf_tasks.lab.analysis.costs import cheapest_in, spending_headings, spending_of
from textclf_tasks.lab.analysis.flags import FlagKind
from textclf_tasks.lab.analysis.leaderboard import Board
from textclf_tasks.lab.analysis.ranking import Ranking
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.report.published import PUBLISHED
from textclf_tasks.lab.report.verdict import board_verdict
from textclf_tasks.lab.runs.formatting import points, span, with_error
from textclf_tasks.lab.runs.run import Run
from textclf_tasks.spec.catalog import ROBUST
from textclf_tasks.spec.seams import TRAINED
from textclf_tasks.spec.signature import PER_ITEM

_METRIC_TITLES = {"acc": "accuracy", "macro_f1": "macro-F1", "micro_f1": "micro-F1"}
MARKS = {
    FlagKind.TRUNCATED: "\u2020",
    FlagKind.COLLAPSED: "\u2021",
    FlagKind.UNLIKELY: "\u00b6",
    FlagKind.DECLARED: "\u00a7",
    FlagKind.EXPOSED: "\u2016",
    FlagKind.SHARES_EXPOSED: "\u2016",
}
DECLARED = (
    f"{MARKS[FlagKind.DECLARED]} Its makers trained it on this data, or on data that shares "
    "sentences with it"
)
_FOOTNOTE_LEADS = {
    FlagKind.TRUNCATED: f"{MARKS[FlagKind.TRUNCATED]} Not ranked, because prompts were cut to "
    "fit the model",
    FlagKind.UNLIKELY: f"{MARKS[FlagKind.UNLIKELY]} The label words got almost no probability, "
    "so the prompt may not suit the model",
    FlagKind.DECLARED: DECLARED,
    FlagKind.EXPOSED: f"{MARKS[FlagKind.EXPOSED]} Does better on the task's training items, so "
    "it has probably trained on them",
    FlagKind.SHARES_EXPOSED: f"{MARKS[FlagKind.EXPOSED]} Has probably trained on SST, whose "
    "training sentences overlap with the task's data",
    FlagKind.INVALID: "Invalid answers, counted as wrong",
    FlagKind.CUT_OFF: "Of those, answers that reached the token limit before a label",
    FlagKind.REFUSED: "Of those, answers that the server refused",
    FlagKind.TOO_LONG: "Not ranked, because prompts were too long for the server",
    FlagKind.EMPTY: "Of those, answers with nothing in them",
    FlagKind.UNLISTED: "Some labels were not among the server's likeliest tokens, so their scores "
    "are upper bounds",
    FlagKind.ONE_SHOT_SET: "Trained on one set of shots for all the blocks, so that only several "
    "seeds can show the luck of its shots",
    FlagKind.DISPUTED: "Not ranked, because runs disagree on the gold labels",
    FlagKind.SHOTS_UNKNOWN: "Not ranked, because it was imported without --shots, and may have "
    "seen examples",
    FlagKind.NO_SAMPLES: "Logged without samples, so left out of the paired tests",
}
_WITHOUT_SHARE = (
    FlagKind.DECLARED,
    FlagKind.EXPOSED,
    FlagKind.SHARES_EXPOSED,
    FlagKind.NO_SAMPLES,
    FlagKind.UNLIKELY,
    FlagKind.DISPUTED,
    FlagKind.SHOTS_UNKNOWN,
    FlagKind.ONE_SHOT_SET,
)
AUC = "AUC-mu says how well a row's scores separate the classes, whatever its label bias."
BEST = "the rows that may be the best, by multiple comparisons with the best at the 5% level"


@dataclass(frozen=True)
class TableCell:
    text: str = ""
    value: float | None = None  # to sort by
    entry: Entry | None = None

    @property
    def interval(self) -> str:
        return span(*self.entry.interval) if self.entry else ""

    @property
    def auc(self) -> str:
        auc = self.entry and self.entry.auc
        return with_error(auc.value, auc.error) if auc else ""

    @property
    def rank(self) -> str:
        """The entry's rank in words, unless it is alone."""
        entry = self.entry
        if not entry or not entry.rank or (entry.rank == 1 and not entry.is_top):
            return ""
        return f"rank {entry.rank}"

    @property
    def marks(self) -> str:
        flags = self.entry.flags if self.entry else []
        return "".join(MARKS.get(flag.kind, "") for flag in flags)


@dataclass(frozen=True)
class Section:
    heading: str
    rows: list[tuple[str, list[TableCell]]]
    is_published: bool = False


@dataclass(frozen=True)
class ReportTable:
    title: str
    header: list[str]
    protocol: str
    sections: list[Section]
    footnotes: list[str] = field(default_factory=list)
    verdict: str = ""
    cheapest: list[str] = field(default_factory=list)
    text_columns: int = 1  # Those after them hold numbers.


def metric_title(metric: str) -> str:
    return _METRIC_TITLES.get(metric, metric)


def legend(mark: str) -> str:
    return (
        "Brackets hold 95% intervals, and after \u00b1 stands a standard error. A rank is a row's "
        f"place by score, and {mark} marks {BEST}. {AUC}"
    )


def board_table(board: Board) -> ReportTable:
    columns = board.columns
    ranked = [
        (name, [entry_cell(column.entries.get(name)) for column in columns])
        for name in board.systems()
    ]
    supervised = [
        (name, [entry_cell(column.supervised.get(name)) for column in columns])
        for name in board.systems(supervised=True)
    ]
    majority = [_plain_cell(column.majority) for column in columns]
    sections = [
        Section("", ranked),
        Section("Without a model", [("Majority class of these items", majority)]),
        Section("Supervised: trained on all the data, scored on the same items", supervised),
    ]
    if board.setting.split == "test":
        tasks = [column.task.removesuffix(ROBUST) for column in columns]
        published = [
            (f"{system} ({source})", [_plain_cell(scores.get(task), 100) for task in tasks])
            for system, source, scores in PUBLISHED
            if scores.keys() & set(tasks)
        ]
        sections.append(Section("Published and supervised, on the full test sets", published, True))
    table = ReportTable(
        board.title,
        ["Model", *(column.title for column in columns)],
        _protocol(board),
        [section for section in sections if section.rows],
        _footnotes(board),
        board_verdict(board),
        [
            f"{column.title}. {each}"
            for column in ([board.mean] if board.mean else columns)
            for each in cheapest_in(column)
        ],
    )
    _add_spending(table, board)
    return table


def _add_spending(table: ReportTable, board: Board) -> None:
    spent = {
        name: spending_of([run for entry in of_system for run in entry.runs])
        for name, of_system in grouped(board.entries, lambda entry: entry.system).items()
    }
    for index, heading in spending_headings(list(spent.values())).items():
        table.header.append(heading)
        for name, cells in (row for section in table.sections for row in section.rows):
            of_system = spent.get(name)
            cells.append(
                TableCell(of_system.worded()[index], of_system[index]) if of_system else TableCell()
            )


def declared_mark(entry: Entry) -> str:
    """Returns the one mark that stays with a score where there is no room for the others."""
    return MARKS[FlagKind.DECLARED] if entry.has_flag(FlagKind.DECLARED) else ""


def entry_cell(entry: Entry | None) -> TableCell:
    return TableCell(points(entry.value), entry.value, entry) if entry else TableCell()


def _plain_cell(value: float | None, scale: float = 1) -> TableCell:
    return TableCell() if value is None else TableCell(points(value / scale), value / scale)


def _protocol(board: Board) -> str:
    def measured(column: Ranking) -> str:
        assert column.items
        metric = metric_title(column.items.metric)
        return f"{metric} on {column.items.n:,} {column.items.split} items"

    kinds = grouped(board.tasks.values(), measured)
    listed = "; ".join(
        f"{', '.join(c.title for c in columns)}: {kind}" for kind, columns in kinds.items()
    )
    entries = board.entries
    sentences = [f"Scores are in percent. {listed}."]
    counts = {
        "seed": {len({run.signature.seed for run in each.runs}) for each in entries},
        "template": {len({run.signature.prompt for run in each.runs}) for each in entries},
    }
    for noun, seen in counts.items():
        if max(seen) > 1:
            span = f"{min(seen)} to {max(seen)}" if len(seen) > 1 else max(seen)
            sentences.append(f"Means over {span} {noun}s.")
    if any(entry.runs[0].signature.shots and entry.has_one_seed for entry in entries):
        sentences.append("With one set of shots, errors and tests hold for that set only.")
    if any(each.score and each.score.has_blocks for each in entries):
        sentences.append("Errors and tests take the block as their unit.")
    if any(each.auc and each.runs[0].signature.shots_per == PER_ITEM for each in entries):
        sentences.append("With shots for each item, AUC-mu pairs all the items of a template.")
    if board.mean:
        sentences.append(f"The suite mean weighs the tasks of {board.mean.group} alike.")
    return " ".join(sentences)


def _footnotes(board: Board) -> list[str]:
    notes = list(board.notes)
    flagged: dict[FlagKind, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    rough: dict[str, str] = {}  # It is said once for a task, since it holds for every row.
    for column in board.tasks.values():
        for entry in column.entries.values():
            for flag in entry.flags:
                if flag.kind is FlagKind.ROUGH:
                    rough[column.title] = max(str(flag), rough.get(column.title, ""), key=len)
                place = column.title if flag.kind in _WITHOUT_SHARE else f"{column.title} ({flag})"
                flagged[flag.kind][entry.system].append(place)
    for kind, lead in _FOOTNOTE_LEADS.items():
        if listed := [f"{name} on {', '.join(where)}" for name, where in flagged[kind].items()]:
            notes.append(f"{lead}: {'; '.join(listed)}.")
    for said, titles in grouped(rough, rough.__getitem__).items():
        notes.append(f"On {', '.join(titles)}: {said}.")
    if "majority" in (*board.systems(), *board.systems(supervised=True)):
        notes.append("The baseline majority gives the commonest class of its training examples.")
    if flagged[FlagKind.COLLAPSED]:
        notes.append(
            f"{MARKS[FlagKind.COLLAPSED]} In at least one run, predictions collapsed onto some "
            "classes."
        )
    trained = False
    for column in board.tasks.values():
        entries = column.all_entries
        notes += _wording_notes(column, board.setting.chosen_on_dev)
        signatures = [entry.runs[0].signature for entry in entries]
        trained |= any(
            each.mode == TRAINED and "20ng" in each.task and "reads" not in each.as_dict()
            for each in signatures
        )
    if trained:
        notes.append(
            "On 20NG, models trained on all the data read the whole post with its headers; "
            "a prompt shows only the subject and the start of the body."
        )
    return notes


def _wording_notes(column: Ranking, chosen_on_dev: bool) -> list[str]:
    entries = column.entries.values()
    if chosen_on_dev:
        settings = (f"{each.system}: {setting_in_words(each.runs[0])}" for each in entries)
        return [f"The settings on {column.title}. {'; '.join(settings)}."]
    kinds = grouped((each for each in entries if each.wordings), lambda each: each.wordings)
    if len(kinds) < 2:
        return []
    ran = (
        f"{' and '.join(each.system for each in alike[:2])}{_and_more(len(alike) - 2)} ran "
        + " and ".join(sorted(set(map(_wording_of, alike[0].runs))))
        for alike in kinds.values()
    )
    return [
        f"On {column.title}, the rows did not all run the same wording, so part of a gap may be "
        f"the prompt's: {'; '.join(ran)}."
    ]


def _and_more(count: int) -> str:
    return f" and {count} more" if count > 0 else ""


def _wording_of(run: Run) -> str:
    if run.wording:
        return f"the {run.wording}"
    if run.signature.mode_info.decides:
        return "the task's question"
    words = run.signature.as_dict().get("label_words")
    return run.template_name + (f" with {words} words" if words else "")
