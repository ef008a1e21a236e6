"""The one runner: for every system it resumes, decides, joins the gold labels and writes."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from textclf_tasks.corpora.corpus import Corpus, Example, Item
from textclf_tasks.errors import LimitReached, ShotsDoNotFit, TextclfError, described
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.runs.identity import Model
from textclf_tasks.lab.runs.record import read_run_or_none
from textclf_tasks.lab.runs.run import (
    Run,
    RunDetails,
    decided,
    gold_of,
    now,
    validated,
    with_copies,
)
from textclf_tasks.lab.runs.store import RecordStore
from textclf_tasks.lab.systems.code_digest import code_digest
from textclf_tasks.lab.systems.interface import Billed, Job, Predictions, Prompted, Quote, System
from textclf_tasks.prompting.blocks import BLOCK_COLUMN, block_numbers
from textclf_tasks.prompting.shots import Shots
from textclf_tasks.spec.options import Options
from textclf_tasks.spec.seams import CALIBRATIONS
from textclf_tasks.spec.signature import DERIVED_FIELDS, MODEL_FIELDS, Description, Signature
from textclf_tasks.spec.task import TaskSpec

SKIPPED = "skipped"
_STATUS_BY_ERROR: dict[type, str] = {ShotsDoNotFit: SKIPPED, LimitReached: "stopped"}


@dataclass(frozen=True, eq=False)
class Cell:
    """One run to be made: a system, a task and a value of every axis."""

    system: System
    store: RecordStore
    task: TaskSpec
    corpus: Corpus  # as it was when the sweep began, whatever becomes of its files
    options: Options
    shots: int | None  # None stands for all the training data
    seed: int
    limit: int | None
    name: str = ""  # what the user calls the system, if anything
    details: RunDetails = field(default_factory=RunDetails)  # what the study says of the system
    seeds: tuple[int, ...] = ()  # all of the study's, whose scores are averaged with this one

    def __post_init__(self) -> None:
        shots = (self.shots or 0) if self.system.shots_per_block else 0
        object.__setattr__(self, "options", self.options.with_shots(self.task, shots))

    @property
    def examples(self) -> Sequence[Example]:
        return self.corpus.items(self.options.split)[: self.limit]

    def job(self) -> Job:
        task, corpus, options, shots = self.task, self.corpus, self.options, None
        if self.shots is not None:
            shots = Shots(task, corpus, options, self.shots, self.seed, self.system.shots_per_block)
        items = _unlabelled(corpus, options.split, self.limit)
        return Job(task, corpus, options, items, self.seed, shots, self.store.output)

    def describe(self) -> Description:
        return self.system.describe(self.job())

    @cached_property
    def planned(self) -> Description:
        """The run's description as it was before the system loaded."""
        return self.describe()

    @property
    def path(self) -> Path:
        return self.store.path(self.planned)

    def saved_run(self) -> Run | None:
        """Returns its run, if that need not be made again."""
        return self.usable(self.store.find(self.planned))

    def run_with_its_scores(self) -> Run | None:
        """Returns a saved run from whose scores it can decide, without the system."""
        runs = map(self.usable, map(read_run_or_none, self.store.paths_with_scores(self.planned)))
        return next((run for run in runs if run and run.scores is not None), None)

    def usable(self, run: Run | None) -> Run | None:
        """Returns a stored run, unless it must be made again."""
        if run is None or run.share_cut or self.edited_since(run):
            return None
        return None if isinstance(self.system, Billed) and self.system.would_ask_again(run) else run

    def quote(self) -> Quote | None:
        """Returns what a server would be asked for it, given that it has no record."""
        if not isinstance(self.system, Billed):
            return None
        has_scores = self.run_with_its_scores() is not None
        return self.system.quote(replace(self.job(), probes_only=has_scores))

    def check_fit(self, is_dry_run: bool = False) -> None:
        """Raises unless the prompts fit under every seed, so that no mean is over the shorter ones.

        With one seed, the run itself finds out before it scores anything.
        """
        if not isinstance(self.system, Prompted):
            return
        jobs = [replace(self, seed=seed).job() for seed in self.seeds or [self.seed]]
        distinct = {job.shots.signed_seed: job for job in jobs if job.shots}
        if is_dry_run or len(distinct) > 1:
            self.system.check_fit(list(distinct.values()), may_load=not is_dry_run)

    @property
    def code(self) -> dict[str, str]:
        """The digest of each of the user's functions that its run depends on."""
        applying = self.planned.config.options
        used = [plugin for option, plugin in self.options.plugins().items() if option in applying]
        digests = {f"{p.kind} {p.signed}": code_digest(p) for p in (*self.system.plugins, *used)}
        return {name: code for name, code in digests.items() if code}

    def edited_since(self, run: Run) -> list[str]:
        """Returns the user's functions whose code is no longer that of a run."""
        stored = run.details.code
        return [name for name, code in self.code.items() if stored.get(name, code) != code]

    def __str__(self) -> str:
        model, signed = self.system.identity, self.planned.signature.as_dict()
        shown = (f"{key}={value}" for key, value in signed.items() if key not in DERIVED_FIELDS)
        return " ".join([self.name or model.display_name or model.name, self.task.name, *shown])


@lru_cache(maxsize=16)
def _unlabelled(corpus: Corpus, split: str, limit: int | None) -> tuple[Item, ...]:
    return tuple(example.unlabelled for example in corpus.items(split)[:limit])


@dataclass(frozen=True)
class CellResult:
    cell: Cell
    path: Path
    # "kept", "ran", "derived" (from saved scores), "skipped" (its shots do not fit),
    # "stopped" (by a limit) or "failed"
    status: str
    error: str = ""
    warnings: tuple[str, ...] = ()


def run_cells(cells: Iterable[Cell]) -> Generator[CellResult, None, None]:
    for system, its_cells in grouped(cells, lambda cell: cell.system).items():
        yield from map(run_cell, its_cells)
        system.release()


def run_cell(cell: Cell) -> CellResult:
    """Runs a cell unless it has a record. An error is returned in the result, and not raised."""
    try:
        stored = cell.store.find(cell.planned)
        saved = cell.usable(stored)
        status, run = ("kept", _updated(saved, cell)) if saved else _make_run(cell, stored)
    except Exception as error:  # noqa: BLE001  Whatever a system raises, the rest go on.
        status = _STATUS_BY_ERROR.get(type(error), "failed")
        return CellResult(cell, cell.path, status, described(error))
    edits = (
        f"The {plugin} has been edited, so its records were made again. To keep the results of "
        "both texts, raise its version with an edit."
        for plugin in (cell.edited_since(stored) if stored and not saved else ())
    )
    return CellResult(cell, run.path or cell.path, status, warnings=tuple(edits))


def predict_and_save(cell: Cell, replacing: bool) -> Run:
    """Predicts and saves a cell that is free to run. Only `replacing` overwrites other results."""
    run = _build_run(cell, cell.system.predict(cell.job()))
    if (before := cell.saved_run()) and not replacing:
        pairs = (before.pred, run.pred), (before.scores, run.scores)
        if not all(np.array_equal(*pair) for pair in pairs):  # type: ignore[arg-type]
            raise TextclfError(
                f"{before.path} holds other predictions for this run; replace them with --force, "
                "or give another --name or --seed"
            )
    return cell.store.save(run)


def _make_run(cell: Cell, replaced: Run | None) -> tuple[str, Run]:
    """Makes and saves a run, from saved scores where it can. Returns its status too."""
    status, scored = "ran", cell.run_with_its_scores()
    if scored is None:
        cell.check_fit()
        predictions = cell.system.predict(cell.job())
    else:
        details = replace(scored.details, renamed="", was="")
        predictions = Predictions(scored.scores, None, scored.columns, details=details)
        if CALIBRATIONS.get(cell.options.calibration).is_probed:
            prior = cell.system.predict(replace(cell.job(), probes_only=True)).prior
            predictions = replace(predictions, prior=prior)
        else:
            status = "derived"
    run = _build_run(cell, predictions, scored)
    if replaced:  # It had gaps or older code; its prices still hold.
        run = replace(run, details=RunDetails(prices=replaced.details.prices) | run.details)
    return status, cell.store.save(run)


def _build_run(cell: Cell, predictions: Predictions, scored: Run | None = None) -> Run:
    """Decides, and joins the gold labels. `scored` is the run that the scores came from, if any."""
    description, examples, columns = cell.describe(), cell.examples, dict(predictions.columns)
    if scored:
        known = {key: scored.signature.as_dict().get(key) for key in MODEL_FIELDS}
        signature = Signature.of(description.signature.as_dict() | known)
        description = replace(description, signature=signature)
    if blocks := block_numbers(cell.corpus, cell.options.split, cell.options.items_per_block):
        columns[BLOCK_COLUMN] = np.array([blocks[each.id] for each in examples], np.int32)
    scores, prior = predictions.as_recorded()
    run = Run(
        description,
        _named(cell, scored),
        [example.id for example in examples],
        gold_of(examples, cell.task.labels),
        predictions.answers,
        scores,
        prior,
        columns=columns,
        details=replace(predictions.details | cell.details, code=cell.code),
    )
    return validated(decided(with_copies(run, cell.corpus)))


def _named(cell: Cell, earlier: Run | None) -> Model:
    model = cell.system.identity
    if earlier:
        model = replace(model, dtype=earlier.model.dtype, display_name=earlier.model.display_name)
    return replace(model, display_name=cell.name or model.display_name)


def _updated(run: Run, cell: Cell) -> Run:
    """Saves a run again if the study gives it another name, prices or training stage."""
    model, details = _named(cell, run), run.details | cell.details
    if model == run.model and details == run.details:
        return run
    if model.display_name != run.model.display_name:
        details = replace(details, renamed=now(), was=run.model.display_name)
    return cell.store.save(with_copies(replace(run, model=model, details=details), cell.corpus))
