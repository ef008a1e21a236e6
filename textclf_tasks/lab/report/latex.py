"""The leaderboard as booktabs tables."""

import math
from collections.abc import Mapping

from textclf_tasks.lab.analysis.flags import FlagKind
from textclf_tasks.lab.report.tables import AUC, BEST, MARKS, ReportTable, TableCell
from textclf_tasks.lab.runs.formatting import points

_ESCAPES = str.maketrans(
    {
        **{special: f"\\{special}" for special in "&%$#_{}"},
        # Braced, or they would be read as arguments of the \\ before them.
        **{special: f"{{{special}}}" for special in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        MARKS[FlagKind.TRUNCATED]: r"$^\dagger$",
        MARKS[FlagKind.UNLIKELY]: r"$^\P$",
        MARKS[FlagKind.DECLARED]: r"$^\S$",
        MARKS[FlagKind.EXPOSED]: r"$^\|$",
        "\u00b1": r"$\pm$",
        MARKS[FlagKind.COLLAPSED]: r"$^\ddagger$",
    }
)


def escape(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES).replace("--", "-{}-")


def as_latex(tables: Mapping[str, ReportTable]) -> str:
    """Returns the tables, given each one's label."""
    written = (_table(table, label) for label, table in tables.items())
    return "\n\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *written]) + "\n"


def _table(table: ReportTable, label: str) -> str:
    ranked = [cell.entry for _, cells in table.sections[0].rows for cell in cells if cell.entry]
    over_seeds = bool(ranked) and all(entry.seed_sd is not None for entry in ranked)
    spread = "the standard deviation over seeds" if over_seeds else "the standard error"
    # The caption speaks only of what this table shows.
    shown = [cell.entry for s in table.sections for _, row in s.rows for cell in row if cell.entry]
    legend = {
        f"After \u00b1 stands {spread}.": over_seeds or any(math.isfinite(e.error) for e in shown),
        f"Bold marks {BEST}.": any(entry.is_top for entry in ranked),
        f"Parentheses after a score hold its AUC-mu. {AUC}": any(entry.auc for entry in shown),
    }
    said = (sentence for sentence, holds in legend.items() if holds)
    caption = " ".join([f"{table.title}.", table.protocol, *said, *table.footnotes])
    # A ranking's scores are followed by marks of many widths.
    columns = ("l" * table.text_columns).ljust(len(table.header), "l" if shown else "r")
    lines = [
        r"\begin{table*}[t]",
        r"\centering\small",
        rf"\caption{{{escape(caption)}}}",
        rf"\label{{tab:textclf-{label}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        " & ".join(map(escape, table.header)) + r" \\",
    ]
    for section in table.sections:
        lines.append(r"\midrule")
        if section.heading:
            heading = rf"\emph{{{escape(section.heading)}}}"
            lines.append(rf"\multicolumn{{{len(table.header)}}}{{l}}{{{heading}}} \\")
        for name, cells in section.rows:
            texts = [escape(name), *(_cell(cell, over_seeds) for cell in cells)]
            lines.append(" & ".join(texts) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table*}"])


def _cell(cell: TableCell, over_seeds: bool) -> str:
    if not cell.entry:
        return escape(cell.text) or "--"
    text = rf"\textbf{{{cell.text}}}" if cell.entry.is_top else cell.text
    spread = cell.entry.seed_sd if over_seeds else cell.entry.error
    if spread is not None and math.isfinite(spread):
        text += rf"{{\scriptsize$\,\pm${points(spread)}}}"
    auc = cell.auc and rf" {{\scriptsize({escape(cell.auc.replace(' ', ''))})}}"
    return text + escape(cell.marks) + auc
