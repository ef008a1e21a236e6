import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.runs import make_run, save

from textclf_tasks import TextclfError, read_run
from textclf_tasks.runs import record
from textclf_tasks.runs.identity import identify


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
        patch.setattr(record, "RECORD_FORMAT", 2)
        save(tmp_path, run)
    with pytest.raises(TextclfError, match="upgrade"):
        read_run(path)


def test_a_models_identity_holds_no_secret_and_ignores_speed():
    secrets = {"api_key": "s3", "token": "s3", "header": {"a": "s3"}, "batch_size": 8}
    url = "https://user:s3@127.0.0.1/v1?key=s3"
    model = identify(
        "api", {"model": "m", "base_url": url, "add_bos_token": True, **secrets}, {}, ""
    )
    assert "s3" not in json.dumps(model.key)
    assert model.arguments == {"base_url": "https://127.0.0.1/v1", "add_bos_token": "True"}
