"""How many of a run's shots reached a model that cuts long prompts from the left."""

from typing import NamedTuple

SHORT_ABOVE = 0.05  # of the items lost a shot: then the run is not ranked as k-shot


class ShotsFit(NamedTuple):
    fewest: int
    most: int
    share_short: float  # of the items, that lost a shot or more

    def __str__(self) -> str:
        return str(self.most) if self.fewest == self.most else f"{self.fewest} to {self.most}"
