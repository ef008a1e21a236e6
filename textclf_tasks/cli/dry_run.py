"""`--dry_run`: the cells of a grid, and what a server would be asked for them."""

from functools import reduce

from textclf_tasks.backends.hosted.budget import Budget, Prices, format_money
from textclf_tasks.cli.terminal import echo, print_table, warn
from textclf_tasks.errors import ShotsDoNotFit, TextclfError
from textclf_tasks.grouping import grouped
from textclf_tasks.lab.sweeps.grid import Grid
from textclf_tasks.lab.sweeps.runner import Cell
from textclf_tasks.lab.systems.interface import Billed, Quote


def print_plan(grid: Grid, budget: Budget) -> None:
    to_do = [cell for cell in grid.cells if not cell.saved_run()]
    misfits = {cell: error for cell in to_do if (error := _misfit(cell))}
    to_do = [cell for cell in to_do if cell not in misfits]
    quotes = {cell: quote for cell in to_do if (quote := cell.quote())}
    states = dict.fromkeys(grid.cells, "done") | dict.fromkeys(to_do, "to do")
    states |= {c: "skip" if isinstance(e, ShotsDoNotFit) else "fails" for c, e in misfits.items()}
    header = ["State", "Items", "Cell"]
    rows = [[state, cell.planned.signature.n, cell] for cell, state in states.items()]
    if quotes:
        header.insert(2, "Requests")
        for row, cell in zip(rows, states, strict=True):
            row.insert(2, quotes[cell].requests if cell in quotes else "")
    print_table(header, rows)
    items = sum(cell.planned.signature.n for cell in to_do)
    print(f"\nCells: {len(rows):,}. To do: {len(to_do):,}, with {items:,} items.")
    for cells in grouped(quotes, lambda cell: cell.system).values():
        total = reduce(Quote.plus, map(quotes.__getitem__, cells))
        echo(cost_estimate(cells[0], total))
    requests = sum(quote.requests for quote in quotes.values())
    least = sum(p.of(q.tokens_in, 0) for cell, q in quotes.items() if (p := _prices(cell)))
    limits = ("max_requests", budget.max_requests, requests), ("max_cost", budget.max_cost, least)
    for name, limit, needed in limits:
        if limit is not None and needed > limit:
            warn(f"{name} is lower than that, so the sweep would stop before its end.")
    warn(*dict.fromkeys(map(str, misfits.values())))


def _misfit(cell: Cell) -> TextclfError | None:
    try:
        cell.check_fit(is_dry_run=True)
    except TextclfError as error:
        return error
    return None


def _prices(cell: Cell) -> Prices | None:
    return cell.system.prices if isinstance(cell.system, Billed) else None


def cost_estimate(cell: Cell, quote: Quote) -> str:
    most, prices = quote.max_tokens_out, _prices(cell)
    out = "no limit on those out" if most is None else f"at most {most:,} out"
    name = cell.name or cell.system.identity.name
    asked = f"{name}: {quote.requests:,} requests, about {quote.tokens_in:,} tokens in and {out}."
    if not prices:
        return f"{asked} Add --prices IN,OUT for the cost."
    prompts = f"The prompts cost about {format_money(prices.of(quote.tokens_in, 0))}"
    if most is None:
        return f"{asked} {prompts}; limit the answers with --gen_kwargs max_tokens=N."
    return f"{asked} {prompts}, and the answers at most {format_money(prices.of(0, most))}."
