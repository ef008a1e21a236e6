"""Decision APIs: what they are asked, and that their replies are scores like any others."""

import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from openai.types import Decision, DecisionCreateParams
from pydantic import TypeAdapter
from support.command import HEAD
from support.decisions import by_text, decision, questions_in, text_in
from support.harness import signature, simple_evaluate

from textclf_tasks import TextclfError, load_corpus, load_task, read_run
from textclf_tasks.backends.hosted.settings import ServerSettings
from textclf_tasks.lab.report.contents import build_report
from textclf_tasks.prompting.replies import Reason

FORMATS = pytest.mark.parametrize("form", ["openai", "systemone"])
WORDS = "food", "sports", "technology", "travel"


@pytest.fixture
def decide(api, cells):
    api.fault = lambda body, _: decision(body)

    def run(form="systemone", **settings):
        api.bodies = []
        return cells(more=f"decision_api={form}", **{"mode": "decision"} | settings)

    return run


def own_task(labels="[a, b, c]", more="", multilabel=False):
    rows = (f"text {n},{'abc'[n % 3]}{';b' * (multilabel and n % 6 == 0)}" for n in range(600))
    Path("own.csv").write_text("\n".join(["text,label", *rows]))
    separator, prompt = (", label_separator: ';'", "{label}?") if multilabel else ("", "")
    Path("own.yaml").write_text(
        f"task: own\n{HEAD}dataset: {{train: own.csv, text: text, label: label{separator}}}\n"
        f"labels: {labels}\nanswers: [yes, no]\n{more}\n"
        f"templates: {{t: {{prompt: 'Framed: {{text}} {prompt}'}}}}\n"
    )
    return "own.yaml"


@FORMATS
@pytest.mark.parametrize("multilabel", [False, True])
@pytest.mark.parametrize("shots", [0, 3])
def test_requests_and_replies_have_the_types_of_the_providers_packages(
    api, decide, form, multilabel, shots
):
    wire = pytest.importorskip("typesafe_sdk._schemas.models", reason="It needs Python 3.11")
    task = own_task(more="descriptions: {a: the first}", multilabel=multilabel)
    assert (decide(form, tasks=task, shots=shots, limit=5)[0].status, len(api.bodies)) == ("ran", 5)
    assert set(api.paths) == {"/v1/decisions" if form == "openai" else "/v1/systemone"}
    for body in api.bodies:
        if form == "openai":
            # Its fields are lazy iterables, which are checked as they are read. None may be lost.
            checked = TypeAdapter(DecisionCreateParams).validate_python(body, strict=True)
            assert json.loads(json.dumps(checked, default=list)) == body
            Decision.model_validate(decision(body)[1], strict=True)
        else:
            assert wire.SystemOneRequest(**body).model_dump(exclude_unset=True) == body
            wire.SystemOneResponse.model_validate(decision(body)[1], strict=True)
        assert json.dumps(body).count("Example: ") == shots * (3 if multilabel else 1)
        assert ("the first" in json.dumps(body), "Framed" in json.dumps(body)) == (True, False)


def test_a_shot_stands_in_its_own_options_description(api, decide):
    decide(shots=8, limit=3)
    training = {
        each.text: each.label for each in load_corpus(load_task("textclf_demo")).training(None)
    }
    (question,) = api.bodies[0]["questions"].values()
    assert question["instructions"] == "What is the topic of this text?"
    for word, description in question["criteria"].items():
        shots = (json.loads(line.removeprefix("Example: ")) for line in description.splitlines())
        assert [training[text] for text in shots] == [word] * 2


@FORMATS
def test_the_scores_are_the_servers_under_a_sweep_and_lm_eval(api, decide, form):
    run = read_run(decide(form, shots=2, prices="1000,0,100")[0].path)
    items = load_corpus(load_task("textclf_demo")).items("test")[:20]
    shares = [list(by_text(item.text, "question_1", WORDS).values()) for item in items]
    np.testing.assert_allclose(run.probabilities(), shares, atol=3e-4)
    assert (run.columns["tokens_in"] == 50).all()
    flags = {"options": {"mode": "decision"}, "num_fewshot": 2, "limit": 20}
    results = simple_evaluate(**api.settings(more=f"decision_api={form}"), **flags)
    scores = results["results"]["textclf_demo"]
    assert (signature(results), scores["acc,none"]) == (str(run.signature), run.headline[0])
    assert scores["auc_mu,none"] == pytest.approx(run.auc_mu[0])


def test_the_format_is_openais_on_its_own_host():
    def default(url):
        return ServerSettings.of({"model": "m", "base_url": url}).decision_api

    assert default("https://api.openai.com/v1") == "openai"
    assert default("http://127.0.0.1:8000/v1") == "systemone"


@pytest.mark.parametrize(("form", "other"), [("openai", "systemone"), ("systemone", "openai")])
def test_a_server_that_lacks_the_route_names_the_other_format(api, decide, form, other):
    api.fault = lambda *_: (404, {"detail": "Not Found"})
    assert (f"decision_api={other}" in decide(form)[0].error, len(api.bodies)) == (True, 1)


def first_option(_, __, options):
    return {option: float(option == options[0]) for option in options}


def test_a_model_that_takes_the_first_option_is_at_chance_in_any_order_of_classes(api, decide):
    api.fault, asked = lambda body, _: decision(body, first_option), []
    for labels in ("[a, b, c]", "[c, a, b]"):
        settings = {"split": "train", "limit": 480, "output": labels}
        run = read_run(decide(tasks=own_task(labels), **settings)[0].path)
        assert run.headline[0] == pytest.approx(1 / 3, abs=0.05)
        asked.append(sorted(map(json.dumps, api.bodies)))
    assert asked[0] == asked[1]


def test_the_order_depends_on_neither_the_gold_label_nor_the_limit(api, decide):
    def orders(limit, shift):
        rows = "".join(f"text {n},{'abc'[n // shift % 3]}\n" for n in range(60))
        Path(own_task()).write_text(
            Path("own.yaml")
            .read_text()
            .replace("own.csv,", "own.csv, test: t.csv, keep_overlap: true,")
        )
        Path("t.csv").write_text(f"text,label\n{rows}")
        decide(tasks="own.yaml", limit=limit, output=f"{limit}-{shift}")
        return {text_in(body): tuple(questions_in(body)["question_1"]) for body in api.bodies}

    whole = orders(60, 1)
    assert whole == orders(60, 7)
    assert orders(9, 1).items() < whole.items()
    for place in range(3):
        assert Counter(order[place] for order in whole.values()) == dict.fromkeys("abc", 20)


@pytest.mark.usefixtures("real_data")
def test_a_robust_task_balances_the_orders_within_each_set_of_words(api, decide):
    api.fault = lambda body, _: decision(body, first_option)
    run = read_run(decide(tasks="textclf_trec_robust", limit=500)[0].path)
    assert len({frozenset(questions_in(body)["question_1"]) for body in api.bodies}) == 2
    for template in range(5):
        assert set(np.bincount(run.pred[run.blocks.templates == template])) == {16, 17}
    assert run.headline[0] == pytest.approx(1 / 6, abs=0.04)


@FORMATS
def test_no_two_orders_share_a_stored_answer(api, form):
    from textclf_tasks.backends.hosted.answer_store import answer_key
    from textclf_tasks.backends.hosted.model import OpenAICompatible

    lm = OpenAICompatible(model="m", base_url=api.url, decision_api=form)
    asked = ([{"question": "?", "options": [(each, None) for each in o]}] for o in ("ab", "ba"))
    assert len({answer_key(lm.call("A text", {"questions": each}).body) for each in asked}) == 2


@FORMATS
def test_zeros_and_ties_break_nothing_and_choice_settles_a_tie(api, decide, textclf, form):
    def rounded(text, _, options):
        tied = dict(zip(options, (0.0, 0.49, 0.49, 0.01), strict=True))
        return first_option(text, _, options) if len(text) % 2 else tied

    api.fault = lambda body, _: decision(body, rounded)
    cells = decide(form, calibration="none,batch,log_batch", limit=60)
    chosen = {
        text_in(b): questions_in(b)["question_1"][0 if len(text_in(b)) % 2 else 2]
        for b in api.bodies
    }
    items = load_corpus(load_task("textclf_demo")).items("test")[:60]
    assert [WORDS[n] for n in read_run(cells[0].path).pred] == [chosen[i.text] for i in items]
    for run in (read_run(cell.path) for cell in cells):
        assert np.isfinite([*run.probabilities().ravel(), *run.auc_mu]).all()
    assert (len(api.bodies), textclf("report", "runs", "--output=report")[0]) == (60, 0)
    assert "nan" not in Path("report/leaderboard.csv").read_text().lower()
    assert "What is the topic of this text?" in Path("report/index.html").read_text()


@pytest.mark.parametrize("multilabel", [False, True])
def test_a_refusal_is_an_invalid_answer(api, decide, multilabel):
    def refuses(text, name, options):
        return None if text.endswith("7") and name == "question_1" else by_text(text, name, options)

    api.fault = lambda body, _: decision(body, refuses)
    run = read_run(decide("openai", tasks=own_task(multilabel=multilabel), limit=40)[0].path)
    count = sum(text_in(body).endswith("7") for body in api.bodies)
    assert (run.pred < 0).sum() == (run.columns["invalid"] == Reason.REFUSED).sum() == count > 0


def test_openrouters_lasting_502_is_a_refusal_and_an_outage_is_not(api, decide):
    error = 502, {"error": {"code": 502, "message": "Provider returned error"}}
    api.fault = lambda body, _: error if len(api.bodies) > 15 else decision(body)
    assert "got no answer" in decide(output="outage")[0].error
    api.fault = lambda body, _: error if text_in(body) == text_in(api.bodies[0]) else decision(body)
    assert read_run(decide()[0].path).columns["invalid"].tolist() == [Reason.REFUSED, *[0] * 19]


@pytest.mark.parametrize("how", ["detail", "fastapi", "drops them"])
def test_too_many_options_are_an_error_at_the_first_request(api, decide, how):
    def takes_three(body, _):
        if len(questions_in(body)["question_1"]) < 4:
            return decision(body)
        if how == "drops them":
            return decision(body, lambda text, name, options: by_text(text, name, options[:3]))
        said = "choice allows at most 3 options"
        return 422, {"detail": said if how == "detail" else [{"msg": said, "input": "safety"}]}

    api.fault = takes_three
    many, few = decide(tasks=["textclf_demo", own_task()], limit=10)
    assert ("fewer classes" in many.error, few.status, len(api.bodies)) == (True, "ran", 1 + 10)


@pytest.mark.parametrize("share", [0, 25, float("nan")])
def test_numbers_that_are_no_probabilities_give_no_score(api, decide, share):
    api.fault = lambda body, _: decision(body, lambda _, __, options: dict.fromkeys(options, share))
    assert ("no probabilities" in decide()[0].error, set(api.tries.values())) == (True, {1})


def test_limits_on_spending_retries_and_stored_answers_work(api, flags, textclf):
    api.fault = lambda body, tries: (429, {}) if tries == 1 else decision(body)
    grid = flags("--mode=decision", "--prices=1000,0")
    assert "m: 20 requests" in textclf(*grid, "--dry_run")[1]
    status, output = textclf(*grid, "--max_cost=0.7")
    assert (status, 0 < sum(n > 1 for n in api.tries.values()) * 0.05 <= 0.7) == (1, True), output
    assert (" 50.00 " in textclf(*grid)[1], set(api.tries.values())) == (True, {2})
    assert "'food' " in textclf("answers", "runs")[1]


def test_it_is_ranked_with_local_models(decide, tiny_model, textclf):
    decide()
    textclf("sweep", f"--model_args=pretrained={tiny_model}", "--tasks=textclf_demo", "--limit=20")
    (board,) = build_report(["runs"]).boards
    assert len(board.systems()) == 2


@pytest.mark.parametrize("multilabel", [False, True])
def test_thresholds_and_predict_work(api, decide, textclf, multilabel):
    task = own_task(multilabel=multilabel)
    (cell,) = decide(tasks=task, split="dev")
    if multilabel:
        thresholds = json.loads(textclf("thresholds", "runs")[1].splitlines()[0])["thresholds"]
        assert decide(tasks=task, split="dev", thresholds=thresholds)[0].status == "derived"
        assert textclf("answers", cell.path)[1].count("'yes' ") == 3 * 20
    Path("new.csv").write_text("text\nSomething new\n")
    server = (
        f"--{key}={value}" for key, value in api.settings(more="decision_api=systemone").items()
    )
    status, output = textclf("predict", cell.path, "new.csv", "--output=out.csv", *server)
    assert status == 0, output
    (row,) = csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines())
    if multilabel:
        on = [
            n
            for i, n in enumerate("abc", 1)
            if by_text("Something new", f"question_{i}", None) > 0.5
        ]
        assert list(filter(None, map(str.strip, row["prediction"].split(";")))) == on
    else:
        shares = by_text("Something new", "question_1", "abc")
        assert row["prediction"] == max(shares, key=shares.get)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"calibration": "contextual"}, "use batch or log_batch"),
        ({"ask_for": "letters"}, "takes no ask_for"),
        ({"gen_kwargs": "temperature=1"}, "no gen_kwargs"),
        ({"system_instruction": "Be brief."}, "no system_instruction"),
        ({"model": "local-chat-completions"}, "needs --model textclf_api"),
        ({"more": "decision_api=sytemone"}, "did you mean 'systemone'"),
    ],
)
def test_what_it_cannot_do_is_refused(cells, settings, said):
    with pytest.raises(TextclfError, match=said):
        cells(mode="decision", **settings)


@pytest.mark.parametrize(("question", "multilabel"), [("Is {text} good?", False), ("Well?", True)])
def test_a_questions_placeholders_are_checked(api, question, multilabel):
    with pytest.raises(TextclfError, match="'question' in"):
        load_task(own_task(more=f"question: {question}", multilabel=multilabel))
