"""What each built-in task asks of a model. Run this file to pin the cases that are new."""

import hashlib
import json
from pathlib import Path

from textclf_tasks import Options, PromptPlan, load_task
from textclf_tasks.prompting.framing import Framing
from textclf_tasks.spec.catalog import builtin_paths

PINS = Path(__file__).with_suffix(".json")
TASKS = list(builtin_paths())
# All of TREC, because some of its questions are also in its training data.
ITEMS = {"textclf_trec": 500, "textclf_demo": 100}


def chat(messages, add_generation_prompt=True):
    return "".join(f"<{each['role']}>{each['content']}" for each in messages) + "<assistant>"


FRAMINGS = {
    "chat": Framing(chat),
    "single turn": Framing(chat, False, "Be brief."),
    "system": Framing(None, True, "Be brief."),
}
OPTIONS = [
    *({"sampler": name} for name in ("random", "per_item", "nearest")),
    *({"shot_labels": name} for name in ("random", "flipped")),
    *({"calibration": name} for name in ("contextual", "pmi", "batch")),
    *({"scoring": name} for name in ("per_char", "channel")),
    {"calibration": "domain"},
    {"percent_correct": 50},
    {"label_words": "unrelated"},
    {"prompt_format": 3},
    {"order": 5},
    {"split": "dev"},
    {"mode": "generate"},
]


def plans(name):
    task = load_task(name)
    if Options.parse(task).hides_classes:
        yield "by default", PromptPlan(task)
        for key, value in (("sampler", "per_item"), ("mode", "generate")):
            yield f"{key} {value}", PromptPlan(task, Options.parse(task, {key: value}), 1, 7)
        yield "chat", PromptPlan(task, shots=1, framing=FRAMINGS["chat"])
        return
    yield "0 shots", PromptPlan(task)
    yield "seed 7", PromptPlan(task, shots=3, seed=7)
    yield "per class", PromptPlan(task, Options.parse(task, {"per_class": True}), 1)
    for options in [*({"template": each} for each in task.templates), *OPTIONS]:
        ((key, value),) = options.items()
        yield f"{key} {value}", PromptPlan(task, Options.parse(task, options), 3)
    for case, framing in FRAMINGS.items():
        yield case, PromptPlan(task, shots=3, framing=framing)


def observed(name):
    """By case: the signature, the first item's shots, and a digest of all shots and requests."""
    found = {}
    for case, plan in plans(name):
        items = plan.items[: ITEMS.get(name, 30)]
        shots = [[shot.id for shot in plan.shots.for_item(item)] for item in items]
        requests = [plan.requests(item) + plan.probes(item) for item in items]
        found[f"{name}, {case}"] = [
            str(plan.describe(plan.items).signature),
            " ".join(shots[0][:3]),
            hashlib.sha256(json.dumps([shots, requests]).encode()).hexdigest()[:16],
        ]
    return found


def pin():
    pinned = json.loads(PINS.read_text()) if PINS.exists() else {}
    for name in TASKS:
        for case, now in observed(name).items():
            before = pinned.get(case, now)
            if before[0] == now[0] and before != now:
                raise SystemExit(f"{case}: the prompts changed and the signature did not")
            pinned[case] = now
    lines = (f"{json.dumps(case)}: {json.dumps(values)}" for case, values in pinned.items())
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    pin()
