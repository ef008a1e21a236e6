import numpy as np
import pytest
import torch
import transformers
from sklearn.utils.class_weight import compute_sample_weight
from support.jobs import job
from support.models import random_model, tokenizer
from torch.nn import functional

from textclf_tasks import TextclfError
from textclf_tasks.lab.systems.baselines import blstm, finetune, textcnn, training_loop
from textclf_tasks.lab.systems.baselines.baseline import Baseline
from textclf_tasks.lab.systems.baselines.registry import BASELINES
from textclf_tasks.lab.systems.baselines.words import read_vectors

GOLD = [0, 0, 0, 0, 1, 1, 2, 2]
TEXTS = [f"{('soup', 'goal', 'chip')[label]} is here {n}" for n, label in enumerate(GOLD)]
WORDS = ["soup", "goal", "chip", "broth"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("neural")
    rows = np.eye(8)[[0, 1, 2, 0]]
    (folder / "vectors.txt").write_text(
        "".join(
            f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, rows, strict=True)
        )
    )
    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    }
    random_model("bert", transformers.AutoModelForMaskedLM, **sizes).save_pretrained(
        folder / "bert"
    )
    tokenizer("pieces").save_pretrained(folder / "bert")
    transformers.AutoTokenizer.from_pretrained(folder / "bert", mask_token="</s>").save_pretrained(
        folder / "bert"
    )
    return {"vectors": folder / "vectors.txt", "encoder": folder / "bert"}


@pytest.fixture
def train(files, monkeypatch):
    """Gives the scores, and keeps the last learner and its starting weights."""

    def keeping(job, setup):
        run.setup = setup
        run.before = {name: w.detach().clone() for name, w in setup.network.named_parameters()}
        return training_loop.fit(job, setup)

    for module in (textcnn, blstm, finetune):
        monkeypatch.setattr(module, "fit", keeping)

    def run(name, gold=GOLD, test=TEXTS, **options):
        source = "encoder" if name == "finetune" else "vectors"
        given = {} if options.get("variant") == "rand" else {source: files[source]}
        options = given | {"epochs": 2, "batch_size": 4} | options
        setup = BASELINES.get(name)
        returned = setup(job(name, TEXTS, gold, test, **options))
        return returned(test) if setup.fits else returned

    run.moved = lambda: {
        name: float((weight.detach() - run.before[name]).abs().sum())
        for name, weight in run.setup.network.named_parameters()
        if not torch.equal(weight, run.before[name])
    }
    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("textcnn", {"variant": "rand"}),
        ("textcnn", {"variant": "multichannel"}),
        ("blstm_2dcnn", {"variant": "2dcnn", "epochs": 40, "learning_rate": 5}),
        ("finetune", {"learning_rate": 0.02, "epochs": 40}),
    ],
)
def test_each_model_learns_and_scores_a_text_apart_from_its_batch(train, name, options):
    options = {"epochs": 15} | options
    scores = train(name, **options)
    assert scores.argmax(axis=1).tolist() == GOLD
    beside_a_long_text = train(name, test=[TEXTS[0], "goal " * 40], **options)
    np.testing.assert_allclose(beside_a_long_text[0], scores[0], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        *(("textcnn", {key: value}) for key, value in [
            ("seed", 1), ("class_weights", True), ("focal", 2), ("epochs", 3), ("batch_size", 2),
            ("learning_rate", 0.1), ("max_tokens", 2),
        ]),
        *(("blstm_2dcnn", {key: value}) for key, value in [
            ("variant", "blstm"), ("variant", "2dpooling"), ("vectors", ""), ("learning_rate", 0.1),
        ]),
        *(("finetune", {key: value}) for key, value in [
            ("warmup", 0.5), ("layer_decay", 0.1), ("max_tokens", 3), ("learning_rate", 0.01),
        ]),
    ],
    ids=str,
)  # fmt: skip
def test_an_option_changes_the_scores_and_nothing_else_does(train, name, option):
    default = train(name)
    np.testing.assert_allclose(train(name), default, atol=1e-6)
    assert np.abs(train(name, **option) - default).max() > 1e-5


def test_cased_tells_cases_apart(train):
    for cased in (False, True):
        first, second = train("textcnn", test=["here", "HERE"], cased=cased)
        assert np.allclose(first, second) != cased


@pytest.mark.parametrize(
    ("variant", "channels", "tuned"),
    [("rand", 1, [0]), ("static", 1, []), ("non-static", 1, [0]), ("multichannel", 2, [1])],
)
def test_which_embeddings_learn(train, variant, channels, tuned):
    soup, broth = train("textcnn", test=["soup", "broth"], variant=variant)
    assert len(train.setup.network.channels) == channels
    assert [n for n in range(channels) if f"channels.{n}.weight" in train.moved()] == tuned
    # "broth" is in no training text, and has the vector of "soup".
    assert np.allclose(soup, broth) == (variant == "static")


@pytest.mark.parametrize(
    ("variant", "features"), [("blstm", 300), ("2dpooling", 3 * 150), ("2dcnn", 2 * 100 * 149)]
)
def test_the_output_layer_has_the_papers_size(train, variant, features):
    train("blstm_2dcnn", variant=variant, epochs=1)
    assert train.setup.network.output.in_features == features


def test_places_past_a_texts_end_count_for_nothing(train):
    train("blstm_2dcnn", epochs=1)
    network = train.setup.network.eval()
    network.zero_grad()
    network(torch.tensor([[1, 0, 0, 0], [1, 2, 1, 2]]), torch.tensor([1, 4]))[0, 0].backward()
    first, second = network.output.weight.grad[0].reshape(2, -1)
    assert first.any()
    assert not second.any()


@pytest.mark.parametrize("variant", ["2dcnn", "2dpooling"])
def test_the_logits_are_those_of_the_papers_steps_on_each_text_alone(train, variant):
    train("blstm_2dcnn", variant=variant, epochs=1)
    network = train.setup.network.eval()
    tokens, lengths = torch.tensor([[3, 0, 0, 0], [1, 2, 3, 4], [4, 2, 1, 0]]), [1, 4, 3]
    logits = network(tokens, torch.tensor(lengths))
    for text, length, found in zip(tokens, lengths, logits, strict=True):
        forward, backward = network.lstm(network.embedding(text[:length]))[0].chunk(2, dim=1)
        matrix = functional.pad(forward + backward, (0, 0, 0, 3))[None]
        if variant == "2dcnn":
            matrix = network.pooling[0](matrix).tanh()
        pooled = functional.max_pool2d(matrix, 2)[:, : (length + 1) // 2].permute(1, 2, 0).flatten()
        features = functional.pad(pooled, (0, network.output.in_features - len(pooled)))
        torch.testing.assert_close(found, network.output(features))


def test_the_loss_of_the_2dcnn_does_not_leap(train, monkeypatch):
    def highest_loss():
        losses, own = [], training_loop.loss_of
        with monkeypatch.context() as patch:
            patch.setattr(
                training_loop, "loss_of", lambda *each: losses.append(own(*each)) or losses[-1]
            )
            train("blstm_2dcnn", vectors="")
        return max(losses)

    assert highest_loss() < 1.2 * np.log(3)
    monkeypatch.setattr(blstm, "OUTPUT_RATE", 1)
    assert highest_loss() > 2 * np.log(3)


def test_only_the_variants_that_changed_have_a_new_version():
    setup = BASELINES.get("blstm_2dcnn")
    systems = (
        Baseline(setup, setup.settings({"variant": v}), "") for v in setup.declared["variant"]
    )
    assert [each.identity.revision for each in systems] == ["3", "2", "1"]


def test_training_goes_back_to_the_best_dev_epoch_and_stops_early(train, monkeypatch):
    after_two = train("textcnn", epochs=2)
    dev_scores = iter([0.5, 0.9, 0.6, 0.7, 1.0])
    monkeypatch.setattr(
        training_loop, "measure", lambda *_: type("Estimate", (), {"value": next(dev_scores)})
    )
    np.testing.assert_allclose(
        train("textcnn", dev=(TEXTS, GOLD), epochs=9, patience=2), after_two, atol=1e-6
    )
    assert list(dev_scores) == [1.0]


def test_losses_follow_their_formulas():
    np.testing.assert_allclose(
        training_loop.class_weights(np.array(GOLD)), compute_sample_weight("balanced", GOLD)
    )
    logits = torch.tensor([[0.8, 0.2]]).log()
    loss = training_loop.loss_of(logits, torch.tensor([0]), torch.tensor([3.0]), focal=2)
    assert float(loss) == pytest.approx(-3 * 0.2**2 * np.log(0.8), rel=1e-4)


def test_a_multi_label_task_trains(train):
    gold = [[label == 0, label != 1, 0] for label in GOLD]
    assert (train("textcnn", gold=gold, epochs=25, class_weights=True) > 0).tolist() == gold


@pytest.mark.parametrize(("tuning", "mark"), [("lora", "lora_"), ("prompt", "prompt_encoder")])
def test_adapters_learn_and_the_encoder_does_not(train, tuning, mark):
    train("finetune", tuning=tuning)
    in_encoder = [name for name in train.moved() if name.startswith("encoder.")]
    assert in_encoder
    assert all(mark in name for name in in_encoder)


def test_learning_rates_fall_by_layer_and_warm_up(train):
    train("finetune", learning_rate=1e-3)
    names = {id(weight): name for name, weight in train.setup.network.named_parameters()}
    rates = {
        names[id(group["params"][0])]: group["initial_lr"]
        for group in train.setup.optimizer.param_groups
    }
    probes = [
        "head.1.weight",
        *(f"encoder.encoder.layer.{n}.output.dense.weight" for n in (2, 1, 0)),
    ]
    probes.append("encoder.embeddings.word_embeddings.weight")
    assert [rates[name] * 1e3 for name in probes] == pytest.approx([1, 1, 0.9, 0.81, 0.729])
    assert list(map(train.setup.schedule, (0.05, 0.1, 0.55, 1))) == pytest.approx([0.5, 1, 0.5, 0])


def test_penalties_hold_the_weights_near_their_start(train):
    drift = {}
    for penalty in ("none", "l2", "ewc"):
        train("finetune", penalty=penalty, penalty_strength=100, learning_rate=0.01, epochs=10)
        drift[penalty] = sum(
            gap for name, gap in train.moved().items() if name.startswith("encoder.")
        )
    assert drift["l2"] < drift["ewc"] < 0.8 * drift["none"]


def test_ewc_weighs_each_weight_by_its_importance():
    layer = torch.nn.Linear(2, 1, bias=False)
    anchor = finetune.PretrainedPenalty(layer, 2.0, {"weight": torch.tensor([[3.0, 0.0]])})
    layer.weight.data += 1
    layer.weight.grad = torch.zeros(1, 2)
    anchor.add_gradients()
    assert layer.weight.grad[0].tolist() == pytest.approx([6, 0])


def test_a_decoder_is_refused(train, tiny_model):
    with pytest.raises(TextclfError, match="not an encoder"):
        train("finetune", encoder=tiny_model)


@pytest.mark.parametrize(
    "content",
    ["cat 1 2\n", "\ufeff1 2\r\n\r\nCat\t1\t2 \r\n", "Cat 9 9\ncat nap 8 8\ncat 1 2\n"],
)
def test_vector_files_as_they_come(tmp_path, content):
    (tmp_path / "v.txt").write_bytes(content.encode())
    assert read_vectors(str(tmp_path / "v.txt"), frozenset(["cat"]))["cat"].tolist() == [1, 2]


@pytest.mark.parametrize(
    "content", ["a 1 2\ncat 1\n", "a 1 2\ncat 0.5 1 2\n", "cat 1,5 2\n", "cat,1,2\n"]
)
def test_a_bad_vector_file_is_refused(tmp_path, content):
    (tmp_path / "v.txt").write_text(content)
    with pytest.raises(TextclfError, match="GloVe"):
        read_vectors(str(tmp_path / "v.txt"), frozenset(["cat"]))
