from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support.runs import make_run, save

from textclf_tasks import TextclfError, read_run
from textclf_tasks.lab.runs import record
from textclf_tasks.lab.runs.naming import system_names
from textclf_tasks.lab.runs.run import RunDetails
from textclf_tasks.spec.signature import Signature


def test_a_record_round_trips_and_pandas_reads_it(tmp_path):
    run = make_run("a", 0.7, shots=2)
    (path,) = save(tmp_path, run)
    back = read_run(path)
    assert (back.description, back.model, back.ids) == (run.description, run.model, run.ids)
    np.testing.assert_array_equal(back.scores, run.scores)
    frame = pd.read_parquet(path)
    assert list(frame) == ["id", "gold", "pred", "scores"]
    assert (frame.gold == frame.pred).mean() == 0.7
    assert frame.attrs["textclf"]["signature"] == str(run.signature)
    assert frame.attrs["textclf"]["packages"]["numpy"] == np.__version__


def test_six_classes_take_under_100_bytes_an_item(real_data, tmp_path):
    run = make_run("a", 0.5, "textclf_trec", limit=200)
    (path,) = save(tmp_path, replace(run, prior=run.scores - 1))
    assert path.stat().st_size < 100 * 200


def test_damaged_foreign_and_newer_files_are_refused(tmp_path, monkeypatch):
    run = make_run("a", 0.7)
    (path,) = save(tmp_path, run)
    whole = path.read_bytes()
    flipped = whole[:900] + bytes([whole[900] ^ 1]) + whole[901:]
    for content in (whole[:-9], flipped, b"", pd.DataFrame({"a": [1]}).to_parquet()):
        path.write_bytes(content)
        with pytest.raises(TextclfError, match="not a readable run record"):
            read_run(path)
    save(tmp_path, replace(run, ids=run.ids[::-1]))
    with pytest.raises(TextclfError, match="that it signs"):
        read_run(path)
    with monkeypatch.context() as patch:
        patch.setattr(record, "RECORD_FORMAT", record.RECORD_FORMAT + 1)
        save(tmp_path, run)
    with pytest.raises(TextclfError, match="upgrade"):
        read_run(path)


def test_no_damage_to_the_header_goes_unseen(tmp_path):
    (path,) = save(tmp_path, make_run("gpt2", 0.7, shots=2))
    table = pq.read_table(path)
    header = table.schema.metadata[b"PANDAS_ATTRS"]
    for before, after in [(b"gpt2", b"gpt3"), (b'"shots": 2', b'"shots": 3'), (b"food", b"fool")]:
        damaged = {b"PANDAS_ATTRS": header.replace(before, after)}
        pq.write_table(table.replace_schema_metadata(damaged), path)
        with pytest.raises(TextclfError, match="header is damaged"):
            read_run(path)
    pq.write_table(table, path)
    path.write_bytes(path.read_bytes().replace(b"gpt2", b"gpt3"))  # the copy that others read
    with pytest.raises(TextclfError, match="header is damaged"):
        read_run(path)


def test_extra_columns_header_fields_and_signature_fields_are_kept(tmp_path):
    plain = make_run("a", 0.7, limit=3)
    columns = {"seconds": [0.5, 1, 2], "reason": ["", "cut", ""], "pair": [[1, 2]] * 3}
    signature = Signature.of(plain.signature.as_dict() | {"correction": 2})
    run = replace(
        plain,
        description=replace(plain.description, signature=signature),
        columns={name: np.array(values) for name, values in columns.items()},
        details=RunDetails(parameters=500),
    )
    back = read_run(save(tmp_path, run, plain)[0])
    assert {name: values.tolist() for name, values in back.columns.items()} == columns
    assert (back.details, back.signature) == (RunDetails(parameters=500), signature)
    assert set(system_names([plain, back]).values()) == {"a", "a [correction=2]"}
