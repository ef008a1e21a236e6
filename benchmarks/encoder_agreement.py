"""The encoders beside the usual ways to run their real models, on 100 items of SST-2."""

import tempfile
import time

import numpy as np
import transformers
from sentence_transformers import SentenceTransformer, util
from sklearn.linear_model import LogisticRegression

from textclf_tasks import PromptPlan, load_task, read_run, sweep
from textclf_tasks.lab.systems.baselines.baseline import BASELINES

TASK, COUNT, SHOTS = load_task("textclf_sst2"), 100, 16
ITEMS = PromptPlan(TASK).items[:COUNT]
TEXTS = [item.text for item in ITEMS]


def ours(name, shots=0, limit=COUNT):
    with tempfile.TemporaryDirectory() as folder:
        block = {"baseline": name, "shots": shots}
        (cell,) = sweep(baselines=[block], tasks=TASK.name, limit=limit, output=folder)
        return read_run(cell.path).probabilities()


def timed(function, *arguments, **named):
    start = time.perf_counter()
    return function(*arguments, **named), time.perf_counter() - start


def compare(name, own, theirs):
    theirs = np.asarray(theirs) / np.sum(theirs, axis=1, keepdims=True)
    same = (own.argmax(axis=1) == theirs.argmax(axis=1)).sum()
    print(f"{name}: {same} of {COUNT} equal; probabilities within {abs(own - theirs).max():.0e}")


def encoder(name):
    return BASELINES.get(name).defaults["encoder"]


def nli():
    prompt, words = TASK.encoder_prompts["nli"][0]
    classify = transformers.pipeline("zero-shot-classification", encoder("nli"), device="cpu")
    asked = {"candidate_labels": list(words), "hypothesis_template": prompt.format(label="{}")}
    ours("nli", limit=2)  # Neither side's loading is timed.
    classify(TEXTS[:2], **asked)
    own, seconds = timed(ours, "nli")
    for size in (1, 4, 8, 16, 64):
        answers, peer = timed(classify, TEXTS, batch_size=size, **asked)
        print(
            f"  pipeline at batch {size}: {peer:.1f} s, {peer / seconds:.2f} times ours", flush=True
        )
    compare("nli", own, [[a["scores"][a["labels"].index(w)] for w in words] for a in answers])


def masked_lm():
    prompt, words = TASK.encoder_prompts["masked_lm"][0]
    fill = transformers.pipeline("fill-mask", encoder("masked_lm"), device="cpu")
    masked = [prompt.format(text=text, label=fill.tokenizer.mask_token) for text in TEXTS]
    answers = fill(masked, targets=[f" {word}" for word in words])
    shares = [{each["token_str"].strip(): each["score"] for each in own} for own in answers]
    compare("masked_lm", ours("masked_lm"), [[own[word] for word in words] for own in shares])


def embedding():
    model = SentenceTransformer(encoder("embedding"))
    items = model.encode(TEXTS, normalize_embeddings=True)
    cosines = util.cos_sim(items, model.encode(TASK.encoder_prompts["embedding"][0].sentences()))
    compare("embedding, 0 shots", ours("embedding"), (20 * cosines).exp().numpy())
    shots = PromptPlan(TASK, shots=SHOTS).shots.for_item(ITEMS[0])
    vectors = model.encode([shot.text for shot in shots], normalize_embeddings=True)
    regression = LogisticRegression(C=BASELINES.get("embedding").defaults["c"])
    theirs = regression.fit(vectors, [shot.label for shot in shots]).predict_proba(items)
    compare(f"embedding, {SHOTS} shots", ours("embedding", SHOTS), theirs)


if __name__ == "__main__":
    embedding()
    masked_lm()
    nli()
