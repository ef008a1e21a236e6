"""What `evaluate` returns."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from textclf_tasks.runs.run import Run
from textclf_tasks.runs.summary import tidy_rows

_SETTING = ["name", "task", "split", "shots", "template", "metric", "n"]


class Results:
    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs = list(runs)

    def to_pandas(self) -> pd.DataFrame:
        """A row for each run, with the columns of `textclf summary --csv`."""
        return pd.DataFrame(tidy_rows(self.runs))

    def _table(self) -> Any:
        """Seeds and orders are averaged."""
        frame = self.to_pandas()
        frame[["score", "stderr", "majority"]] *= 100
        table = frame.groupby(_SETTING, dropna=False, sort=False).agg(
            runs=("score", "size"),
            score=("score", "mean"),
            sd=("score", "std"),
            stderr=("stderr", "mean"),
            majority=("majority", "first"),
            flags=("flags", lambda flags: "; ".join(dict.fromkeys(filter(None, flags)))),
        )
        return table.round(1).reset_index()

    def __repr__(self) -> str:
        return str(self._table().to_string(index=False, na_rep=""))

    def _repr_html_(self) -> str:
        return str(self._table().to_html(index=False, na_rep=""))
