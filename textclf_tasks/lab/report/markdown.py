"""The leaderboard as Markdown."""

import re

from textclf_tasks.lab.report.contents import Report
from textclf_tasks.lab.report.tables import ReportTable, TableCell, legend

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
# Also what would start a bare link or a mention.
_SPECIAL = re.compile(r"[\\`*_\[\]|~$#!@<>&]|:(?=/)|(?<=www)\.")


def escape(text: str) -> str:
    return _SPECIAL.sub(lambda m: _ENTITIES.get(m[0], f"\\{m[0]}"), " ".join(text.split()))


def as_markdown(report: Report) -> str:
    blocks = ["# Leaderboard"]
    for table in (*report.tables, *report.other_tables, *report.by_template):
        blocks.append(markdown_table(table))
    blocks += ["## Method", legend("bold")]
    if report.notes:
        blocks += ["## Notes", "\n".join(f"- {escape(note)}" for note in report.notes)]
    cited = [f"- {who}. {what}" for who, what in report.references.items()]
    if cited:
        blocks += ["## Published sources", "\n".join(cited)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_table(table: ReportTable) -> str:
    blocks = [f"## {escape(table.title)}", escape(table.verdict), _grid(table)]
    blocks += map(escape, [*table.cheapest, table.protocol, *table.footnotes])
    return "\n\n".join(filter(None, blocks))


def _grid(table: ReportTable) -> str:
    width, texts = len(table.header) - 1, table.text_columns
    rows = [
        list(map(escape, table.header)),
        ["---" if n < texts else "--:" for n in range(1 + width)],
    ]
    for section in table.sections:
        if section.heading:
            rows.append([f"*{escape(section.heading)}*", *[""] * width])
        rows += [[escape(name), *map(_cell, cells)] for name, cells in section.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: TableCell) -> str:
    if not cell.entry:
        return escape(cell.text)
    auc = cell.auc and f"(AUC-mu {cell.auc})"
    return " ".join(filter(None, (marked_score(cell), cell.interval, cell.rank, auc)))


def marked_score(cell: TableCell) -> str:
    """Returns a cell's score with its marks, in bold if it is among the best."""
    return (f"**{cell.text}**" if cell.entry and cell.entry.is_top else cell.text) + cell.marks
