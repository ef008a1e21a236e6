"""Models in memory, and the checkpoints of a training run."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from lm_eval.models.huggingface import HFLM
from support.harness import FakeLM

from textclf_tasks import EvaluationCallback, TextclfError, evaluate, read_run, sweep
from textclf_tasks.lab.analysis.summary import summarise
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.lab.runs.loading import load_runs
from textclf_tasks.lab.sweeps.grid import build_grid
from textclf_tasks.lab.sweeps.study import read_study

DEMO = {"tasks": "textclf_demo", "limit": 8}


@pytest.fixture
def loaded(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load():
        model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model, resid_pdrop=0.3)
        return model, transformers.AutoTokenizer.from_pretrained(tiny_model)

    return load


def with_adapter(model):
    config = peft.LoraConfig(
        target_modules=["c_attn"], init_lora_weights=False, fan_in_fan_out=True
    )
    return peft.get_peft_model(model, config)


def generators():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


def test_a_loaded_model_scores_as_its_folder_does_and_is_left_as_it_was(loaded, tiny_model):
    model, tokenizer = loaded()
    model.train().transformer.h[0].eval()
    model(torch.tensor([[1, 2]])).logits.sum().backward()

    def state():
        gradients = [each.grad.sum().item() for each in model.parameters()]
        modes = [(each.training, sorted(vars(each))) for each in model.modules()]
        return gradients, modes, generators(), tokenizer.pad_token, model.config.to_dict()

    before = state()
    results = evaluate(model, tokenizer, shots=2, seeds=2, name="<b>", **DEMO)
    assert state() == before
    assert not list(Path().iterdir())
    cells = sweep(model_args=f"pretrained={tiny_model}", shots=2, seeds=2, **DEMO)
    for run, cell in zip(results.runs, cells, strict=True):
        assert run.signature == read_run(cell.path).signature
        np.testing.assert_allclose(run.scores, read_run(cell.path).scores, atol=1e-5)
    frame = results.to_pandas()
    assert list(frame.score) == [run.headline[0] for run in results.runs]
    assert set(frame.parameters) == {sum(each.numel() for each in model.parameters())}
    assert f"{100 * frame.score.mean():.1f}" in repr(results)
    assert "<td>&lt;b&gt;</td>" in results._repr_html_()


def test_a_model_is_known_by_its_weights_and_its_adapter(loaded):
    def revision(model):
        return evaluate(model, tokenizer, output="runs", **DEMO).runs[0].model.revision

    model, tokenizer = loaded()
    seen = [revision(model)]
    assert revision(loaded()[0]) == seen[0]
    model.lm_head.weight.data[0, 0] += 1e-3
    seen += [revision(model), revision(tuned := with_adapter(model))]
    with tuned.disable_adapter():
        seen.append(revision(tuned))
    runs, notes = load_runs(["runs"])
    assert (len(set(seen)), len(runs), notes) == (4, 4, [])


def test_any_lm_eval_model_runs_and_an_unknown_one_is_never_resumed(loaded):
    model, tokenizer = loaded()
    (theirs,), (ours,) = (
        evaluate(*m, **DEMO).runs for m in ([HFLM(model, tokenizer=tokenizer)], loaded())
    )
    np.testing.assert_allclose(theirs.scores, ours.scores, atol=1e-4)
    assert theirs.model.backend == ours.model.backend == "textclf_hf"
    for word in ("food", "travel"):
        lm = FakeLM(lambda _, ending, word=word: -1.0 - (word not in ending))
        (run,) = evaluate(lm, output="runs", **DEMO).runs
        assert {run.description.words[each] for each in run.pred} == {word}


def test_mistakes_get_a_message(loaded):
    model, tokenizer = loaded()
    for arguments, settings, message in (
        (["gpt2"], {}, "use sweep"),
        ([model], {}, "its loaded tokenizer"),
        ([tokenizer, model], {}, "is no model"),
        ([model, tokenizer], {"model_args": "dtype=bfloat16"}, "already loaded"),
        ([model, tokenizer], {"revisions": "a"}, "do not go together"),
        ([model, tokenizer], {"ray": "local"}, "cannot go to a cluster"),
        ([model, tokenizer], {"device": "cuda:7"}, "runs where it is"),
        ([HFLM(model, tokenizer=tokenizer), tokenizer], {}, "its own tokenizer"),
        ([model.transformer, tokenizer], {}, "no language-model head"),
    ):
        with pytest.raises(TextclfError, match=message):
            evaluate(*arguments, **settings, **DEMO)


def trainer_of(loaded, folder, **more):
    model, tokenizer = loaded()
    rows = [{"input_ids": [n + 1, 2, 3, 4], "labels": [n + 1, 2, 3, 4]} for n in range(8)]
    steps = {"max_steps": 12, "eval_steps": 4, "save_steps": 4, "eval_strategy": "steps"} | more
    arguments = transformers.TrainingArguments(
        folder, per_device_train_batch_size=2, learning_rate=0.01, use_cpu=True, **steps
    )
    return transformers.Trainer(model, arguments, None, rows, rows[:2], tokenizer)


def trained(loaded, folder, with_callback):
    trainer = trainer_of(loaded, folder)
    if with_callback:
        trainer.add_callback(EvaluationCallback(trainer, shots=[0, 2], output="live", **DEMO))
    trainer.train()
    return trainer


def test_dev_scores_can_stop_training_and_test_scores_keep_apart(loaded):
    key = "textclf_demo_0shot"
    trainer = trainer_of(loaded, "run", metric_for_best_model=key, load_best_model_at_end=True)
    trainer.add_callback(transformers.EarlyStoppingCallback(1, early_stopping_threshold=2))
    for more in ({}, {"split": "test"}, {"calibration": "batch"}):
        trainer.add_callback(EvaluationCallback(trainer, **more, **DEMO))
    assert trainer.train().global_step == 8
    logged = {name for row in trainer.state.log_history for name in row if key in name}
    assert logged == {f"eval_{key}", f"test_{key}", f"eval_{key}_batch"}
    trainer.add_callback(EvaluationCallback(trainer, seeds=2, **DEMO))
    with pytest.raises(TextclfError, match="two callbacks log"):
        trainer.evaluate()


def test_a_callback_that_would_never_run_says_so(loaded):
    trainer = trainer_of(loaded, "run", eval_strategy="no", max_steps=1)
    trainer.add_callback(EvaluationCallback(trainer, **DEMO))
    with pytest.warns(UserWarning, match="set eval_strategy"):
        trainer.train()


def test_the_callback_changes_no_bit_and_its_scores_are_the_checkpoints(loaded, textclf):
    watched, plain = trained(loaded, "runA", True), trained(loaded, "runB", False)
    for one, other in zip(watched.model.parameters(), plain.model.parameters(), strict=True):
        assert torch.equal(one, other)
    key = "eval_textclf_demo_2shot"
    logged = {row["step"]: row[key] for row in watched.state.log_history if key in row}
    for folder in Path("runB").glob("checkpoint-*"):  # Equal files would be one model.
        (folder / "extra.bin").touch()
    sweep(checkpoints="run?/checkpoint-*", shots=2, split="dev", output="saved", **DEMO)
    runs, _ = load_runs(["saved"])
    scores = {run.details.stage: run.headline[0] for run in runs}
    assert logged == {stage.step: each for stage, each in scores.items() if stage.series == "runA"}
    names = [f"run{letter}/checkpoint-{step}" for letter in "AB" for step in (4, 8, 12)]
    assert [entry.system for _, entry in summarise(runs)[0].rows] == names
    for folder, series in (("saved", ["runA", "runB"]), ("live", ["runA"])):
        lines = over_steps(folder)[-1].lines
        assert sorted(lines) == series
        assert {step: entry.value for step, entry in lines["runA"]} == logged
    both = over_steps("saved", "live")
    assert ["runA/checkpoint-*", "runA/step-*", "runB"] in [each.named for each in both]
    assert textclf("report", "saved", "--output=page")[0] == 0
    assert "Training step" in Path("page/plots/growth-1.svg").read_text()
    assert {row["step"] for row in json.loads(Path("page/report.json").read_text())["scores"]} == {
        4,
        8,
        12,
    }


def stages(**settings):
    grid = build_grid(read_study(**settings, **DEMO))
    return [tuple(cell.details.stage) for cell in grid.cells]


def test_checkpoints_are_named_by_as_much_of_their_path_as_differs(loaded, tiny_model):
    for number, folder in enumerate(
        ["a/out/checkpoint-1000", "a/out/checkpoint-500", "b/out/final"]
    ):
        shutil.copytree(tiny_model, Path("[x]", folder))
        Path("[x]", folder, "trainer_state.json").write_text('{"global_step": 7}')
        Path("[x]", folder, "extra.bin").write_text(str(number))
    Path("[x]/study.yaml").write_text("models:\n- checkpoints: '*/out/*'")
    assert stages(path="[x]/study.yaml") == [
        ("a/out", "a/out/checkpoint-500", 500),
        ("a/out", "a/out/checkpoint-1000", 1000),
        ("b/out", "b/out/final", 7),
    ]
    assert stages(model_args="pretrained=[x]/a/out/checkpoint-500") == [
        ("out", "out/checkpoint-500", 500)
    ]
    assert stages(model="dummy", revisions="stage1-step20-tokens4B", name="olmo") == [
        ("olmo", "olmo@stage1-step20-tokens4B", 20)
    ]
    with pytest.raises(TextclfError, match="match no folder"):
        stages(checkpoints="nothing-*")


def test_a_glob_that_the_shell_expanded_gives_the_same_checkpoints(loaded, tiny_model, textclf):
    folders = [f"lr=1,bs=8/checkpoint-{step}" for step in (1000, 500)]
    for folder in folders:
        shutil.copytree(tiny_model, folder)
        Path(folder, "extra.bin").write_text(folder)
    command = "sweep", "--tasks=textclf_demo", "--dry_run", "--checkpoints"
    status, printed = textclf(*command, *folders)
    assert (status, printed) == textclf(*command, "lr=1,bs=8/checkpoint-*")
    assert status == 0
    assert "Cells: 2." in printed
    Path("study.yaml").write_text("shots: [0, 2]")
    assert "Cells: 4." in textclf(*command, *folders, "study.yaml")[1]


def over_steps(*folders):
    charts = (chart for plot in build_report(folders).plots for chart in plot.charts)
    return [chart for chart in charts if chart.axis == "Training step"]


def test_adapters_are_checkpoints_of_their_base_and_sizes_make_a_plot(loaded, tiny_model):
    with_adapter(loaded()[0]).save_pretrained("lora/checkpoint-3")
    with pytest.raises(TextclfError, match="name its base"):
        stages(checkpoints="lora/*")
    for more in ({"checkpoints": "lora/*"}, {}):
        sweep(model_args=f"pretrained={tiny_model}", **more, **DEMO)
    (chart,) = build_report(["runs"]).plots[0].charts
    sizes = {name: line[0][0] for name, line in chart.lines.items()}
    assert chart.axis == "Parameters"
    assert sizes["lora/checkpoint-3"] > sizes[Path(tiny_model).name]


@pytest.mark.parametrize(("models", "shards", "most"), [(4, 4, 1), (4, 2, 2), (2, 4, 1), (5, 3, 3)])
def test_a_shard_has_few_models_and_the_shards_have_every_cell_once(models, shards, most):
    blocks = [{"model": "dummy", "model_args": f"model=m{n}"} for n in range(models)]
    grid = build_grid(
        read_study(models=blocks, shots=[1, 2], seeds=3, calibration="none,batch", **DEMO)
    )
    parts = [grid.shard(f"{n + 1}/{shards}") for n in range(shards)]
    assert sorted(id(cell) for part in parts for cell in part.cells) == sorted(map(id, grid.cells))
    for part in parts:
        assert len({cell.system for cell in part.cells}) <= most
        assert len(part.cells) == 2 * len(part.groups()) == len(grid.cells) / shards
        assert {cell.shots for cell in part.cells} == {1, 2}


def test_a_hook_makes_another_model_and_the_librarys_own_hooks_do_not(loaded):
    def scores():
        return evaluate(model, tokenizer, output="runs", **DEMO).runs[0].scores

    model, tokenizer = loaded()
    plain = scores()
    model.enable_input_require_grads()
    scores()
    assert len(list(Path("runs").rglob("*.parquet"))) == 1
    hook = model.transformer.ln_f.register_forward_hook(lambda _, __, output: output * scale)
    scale = 2
    doubled = scores()
    scale = 3
    assert not np.allclose(plain, doubled) and not np.allclose(doubled, scores())
    hook.remove()
    np.testing.assert_array_equal(scores(), plain)


def test_several_evaluation_sets_log_the_scores_once(loaded):
    key = "eval_textclf_demo_0shot"
    trainer = trainer_of(loaded, "run", metric_for_best_model=key, load_best_model_at_end=True)
    trainer.eval_dataset = dict.fromkeys(("a", "a_b", "c"), trainer.eval_dataset)
    trainer.add_callback(transformers.EarlyStoppingCallback(2, early_stopping_threshold=2))
    trainer.add_callback(EvaluationCallback(trainer, **DEMO))
    assert trainer.train().global_step == 12
    assert [row["step"] for row in trainer.state.log_history if key in row] == [4, 8, 12]
