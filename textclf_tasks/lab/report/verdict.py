"""A ranking's answer in words: who leads, whether that is real, and whether it beats guessing."""

from collections.abc import Sequence

from textclf_tasks.grouping import grouped
from textclf_tasks.lab.analysis.flags import FlagKind
from textclf_tasks.lab.analysis.intervals import ALPHA
from textclf_tasks.lab.analysis.leaderboard import Board
from textclf_tasks.lab.analysis.ranking import Comparison, Ranking, paired_test
from textclf_tasks.lab.runs.formatting import p_value, points, span

UNDECIDED = "not shown to differ"
_NAMED = 3  # rows in one sentence
_COUNTS = {4: "four", 6: "six"}


def _beats_majority(column: Ranking) -> bool:
    """Whether the leader is shown to beat the majority class."""
    if not column.floor:
        return False
    gap, _ = paired_test(column.tested[0], column.floor)
    # The leader was picked as the best of them all, and the test must allow for that.
    return gap.value > 0 and gap.p * len(column.tested) < ALPHA


def _setting(columns: Sequence[Ranking]) -> str:
    signed = [run.signature for c in columns for e in c.entries.values() for run in e.runs]
    if len(counts := {each.shots for each in signed}) > 1:
        return " at each model's best setting"
    known = {None: " after training on all the data", 0: " with no shots", 1: " with 1 shot"}
    said = known.get(shots := counts.pop(), f" with {shots} shots")
    return said + (" of each class" if signed[0].per_class else "")


def column_verdict(column: Ranking) -> str:
    where = (
        f"On {column.title}" if column.items else f"Over the {_COUNTS[len(column.members)]} tasks"
    )
    where += _setting([column])
    if not column.tested:
        return f"{where}, no score can be ranked; the notes on the table say why."
    leader, *others = column.tested
    level = _sharing_first_place(column)
    name, score = leader.system, points(leader.value)
    if not others:
        said = f"{name} scores {score}, with nothing to rank it against"
    elif column.contenders:
        said = f"{name} is first with {score}"
        if len(level) > 1:
            said = f"{_listed(level)} share first place with {score}"
        if rest := [each.system for each in column.contenders if each.system not in level]:
            said += f", but {_listed(rest)} may be as good"
    else:
        gap = points(leader.value - others[0].value)
        said = f"{name} leads with {score}, and its lead of {gap} over {others[0].system} is real"
        if leader.has_one_seed and others[0].has_one_seed:
            said += " for this one seed"
    if column.majority is not None:
        verb = "is not shown to beat" if leader.value > column.majority else "does not beat"
        if _beats_majority(column):
            verb = "beats"
        subject = "it" if len(level) == 1 else name
        said += f"; {subject} {verb} the majority class ({points(column.majority)})"
    if others and leader.wordings and others[0].wordings not in (leader.wordings, frozenset()):
        said += f". It ran other wording than {others[0].system}"
    if trained := max(column.supervised.values(), key=lambda each: each.value, default=None):
        said += f". Trained on all the data, {trained.system} gets {points(trained.value)}"
    return " ".join([f"{where}, {said}.", *_exposed_leaders([column])])


def _exposed_leaders(columns: Sequence[Ranking]) -> list[str]:
    verbs = {FlagKind.DECLARED: "was trained", FlagKind.EXPOSED: "has probably trained"}
    leaders = [column.tested[0] for column in columns]
    said = {e.system: verb for kind, verb in verbs.items() for e in leaders if e.has_flag(kind)}
    return [f"{name} {verb} on some of this data." for name, verb in said.items()]


def board_verdict(board: Board) -> str:
    if board.mean and board.mean.tested:
        return column_verdict(board.mean)
    columns = [column for column in board.tasks.values() if column.tested]
    by_title = {column.title: column for column in columns}
    if len(by_title) < 2:
        return column_verdict(max(board.tasks.values(), key=lambda column: bool(column.tested)))
    wins = grouped(columns, lambda column: tuple(_sharing_first_place(column)))
    firsts = (
        f"{_listed(list(names))} {'is first' if len(names) == 1 else 'share first place'} on "
        + _listed([f"{each.title} ({points(each.tested[0].value)})" for each in columns_won])
        for names, columns_won in sorted(wins.items(), key=lambda pair: -len(pair[1]))
    )
    contested = [column.title for column in columns if len(column.tested) > 1]
    real = [title for title in contested if not by_title[title].contenders]
    above = [title for title, column in by_title.items() if _beats_majority(column)]
    shown = "No lead is shown to be real."
    if real:
        shown = f"The lead is real on {_some(real, contested)}."
    beaten = "No leader is shown to beat the majority class."
    if above:
        beaten = f"The leader beats the majority class on {_some(above, list(by_title))}."
    lead = _setting(columns).strip().capitalize()
    said = [f"{lead}, {'; '.join(firsts)}.", *([shown] if contested else []), beaten]
    return " ".join([*said, *_exposed_leaders(columns)])


def _sharing_first_place(column: Ranking) -> list[str]:
    return [each.system for each in column.tested if each.rank == 1]


def reason(pair: Comparison) -> str:
    """Says why a test came out as it did."""
    gap = pair.gap
    found = f"a gap of {points(gap.value)} {span(gap.low, gap.high)}"
    if pair.differs:
        return f"They differ: {found}, corrected {p_value(pair.p_holm)}."
    if gap.p < ALPHA:
        cause = f"would count alone, but not among all the pairs (corrected {p_value(pair.p_holm)})"
    else:
        cause = f"could come by chance (uncorrected {p_value(gap.p)})"
    return f"{UNDECIDED.capitalize()}: {found} {cause}."


def _listed(names: list[str]) -> str:
    if len(names) > _NAMED:
        names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} others"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _some(titles: list[str], of: list[str]) -> str:
    if len(titles) == len(of) > 1:
        return "all of them" if len(of) > 2 else "both"
    return _listed(titles)
