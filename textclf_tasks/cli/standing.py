"""Prints where a user's runs stand on the leaderboard, in one short table."""

from collections.abc import Iterator, Sequence

from textclf_tasks.cli.terminal import print_table, print_wrapped
from textclf_tasks.lab.analysis.flags import FlagKind
from textclf_tasks.lab.analysis.leaderboard import Board
from textclf_tasks.lab.analysis.ranking import Ranking
from textclf_tasks.lab.analysis.scores import Entry
from textclf_tasks.lab.analysis.standing import is_ours
from textclf_tasks.lab.report.tables import DECLARED, declared_mark
from textclf_tasks.lab.report.verdict import board_verdict
from textclf_tasks.lab.runs.formatting import points, span

MOST_ROWS = 18  # of all the boards together
_ADVICE = {
    FlagKind.NO_SAMPLES: ", so run lm_eval with --log_samples",
    FlagKind.ROUGH: ", so raise --limit",
}


def print_standing(boards: Sequence[Board]) -> None:
    boards = [board for board in boards if _users_rows(board)]
    titles = [column.title for board in boards for column in _columns(board)]
    titles = sorted(dict.fromkeys(titles), key=lambda title: title != "Suite mean")
    rows: list[list[str] | str] = []
    for board in boards:
        print_wrapped(f"{board_verdict(board)} {_users_place(board)}")
        rows += [f"{board.title}:"] if boards[1:] else []
        rows += _rows(board, titles, max(MOST_ROWS // len(boards), 2))
    print()
    print_table(["Model", *(title.removeprefix("Robust ") for title in titles)], rows)
    print("> marks your rows, and * those that may be the best. Parentheses hold a rank.")
    if any(declared_mark(entry) for board in boards for entry in board.entries):
        print(f"{DECLARED}.")


def _columns(board: Board) -> list[Ranking]:
    return [board.mean, *board.tasks.values()] if board.mean else board.columns


def _users_rows(board: Board) -> list[str]:
    theirs = {e.system for e in board.entries if not all(map(is_ours, e.runs))}
    return [name for name in board.systems() if name in theirs]


def _users_place(board: Board) -> str:
    """Says where the best of the user's rows stands, on the mean or else on its first task."""
    name = _users_rows(board)[0]
    column = next(each for each in _columns(board) if name in each.entries)
    entry = column.entries[name]
    said = f"On {column.title if column.items else 'the mean'}, your {name} has "
    said += f"{points(entry.value)} {span(*entry.interval)}".strip()
    said += f", and is {entry.rank} of {len(column.tested)}." if entry.rank else ", and no rank."
    flags = (flag for each in board.entries if each.system == name for flag in each.flags)
    worded = {flag.kind: str(flag) + _ADVICE.get(flag.kind, "") for flag in flags}
    return said + (f" Its flags: {'; '.join(worded.values())}." if worded else "")


def _rows(board: Board, titles: Sequence[str], most: int) -> Iterator[list[str] | str]:
    """Yields the user's rows, the leader's, and as many of those near them as there is room for."""
    names, theirs = board.systems(), _users_rows(board)
    anchors = [0, *map(names.index, theirs)]

    def distance(name: str) -> tuple[int, int]:
        return min(abs(names.index(name) - each) for each in anchors), names.index(name)

    kept = set(sorted(names, key=distance)[:most])
    columns = {column.title: column for column in board.columns}
    for name in (each for each in names if each in kept):
        entries = [columns[t].entries.get(name) if t in columns else None for t in titles]
        has_rank = [not board.mean or title == board.mean.title for title in titles]
        yield [f"> {name}" if name in theirs else name, *map(_cell, entries, has_rank)]
    if len(kept) < len(names):
        yield f"({len(names) - len(kept)} rows far from yours are not shown; --output has them)"


def _cell(entry: Entry | None, has_rank: bool) -> str:
    if entry is None:
        return ""
    rank = f" ({entry.rank})" if has_rank and entry.rank else ""
    return f"{points(entry.value)}{'*' if entry.is_top else ''}{declared_mark(entry)}{rank}"
