"""The summary's table of what varied."""

from dataclasses import replace
from statistics import stdev

import pytest
from support.runs import make_run, save, trained_run

SCORES = {1: 0.6, 2: 0.7, 3: 0.9}


def trained(seed):
    run = trained_run("net", SCORES[seed])
    signature = replace(run.signature, seed=seed)
    return replace(run, description=replace(run.description, signature=signature))


def prompted(seed):
    return make_run("model", SCORES[seed], shots=2, seed=seed)


@pytest.mark.parametrize(("run", "title"), [(prompted, "Shot choice"), (trained, "Seed")])
def test_the_spread_over_seeds_is_named_by_what_a_seed_changes(tmp_path, textclf, run, title):
    save(tmp_path, *map(run, SCORES))
    table = textclf("summary", tmp_path)[1].partition("Sources of variation")[2]
    _, header, _, row = filter(None, table.splitlines())
    assert header.endswith(title)
    assert row.split()[-2] == f"{100 * stdev(SCORES.values()):.1f}"
