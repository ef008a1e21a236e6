"""Scores each candidate wording of the encoders on dev items. MR takes SST-2's."""

import sys
import tempfile
from pathlib import Path

import yaml

from textclf_tasks import load_task, read_run, sweep
from textclf_tasks.spec.task import TASK_CLASS

ITEMS = {"nli": 50, "masked_lm": 120, "embedding": 300}
FIVE = "very negative", "negative", "neutral", "positive", "very positive"
GRADES = "terrible", "bad", "okay", "good", "great"
TYPES = "an abbreviation", "a description", "an entity", "a person", "a location", "a number"
ASKS = (
    "what an abbreviation stands for",
    "what something means, or why or how",
    "the name of a thing",
    "who someone is",
    "where a place is",
    "how many, how much or when",
)
NOUNS = "acronym", "definition", "thing", "person", "place", "number"
TOPICS = "computers", "politics", "sports", "religion"
WIDE = "computers", "politics", "sports and vehicles", "religion"
# By task: sentences about a class, for nli and embedding; and then cloze prompts.
CANDIDATES = {
    "sst2": (
        [("This review is {label}.", FIVE[1::2]), ("The movie is {label}.", GRADES[::4])],
        [("{text} It was {label}.", GRADES[::4]), ("{text} The movie is {label}.", GRADES[1::2])],
    ),
    "sst1": (
        [("This review is {label}.", FIVE), ("The movie is {label}.", GRADES)],
        [("{text} It was {label}.", GRADES), ("{text} All in all, the movie is {label}.", GRADES)],
    ),
    "subj": (
        [
            ("This sentence is {label}.", ("objective", "subjective")),
            ("This is {label}.", ("a summary of a story's plot", "a critic's opinion of a movie")),
        ],
        [
            ("{text} This is {label}.", ("objective", "subjective")),
            ("From the movie's {label}: {text}", ("plot", "review")),
        ],
    ),
    "trec": (
        [("This question asks for {label}.", TYPES), ("This question asks {label}.", ASKS)],
        [("{text} The answer is the {label}.", NOUNS), ("A {label} question: {text}", NOUNS)],
    ),
    "20ng": (
        [("This post is about {label}.", TOPICS), ("This post is about {label}.", WIDE)],
        [("{text} This post is about {label}.", TOPICS), ("A post on {label}: {text}", TOPICS)],
    ),
}


def dev_score(folder, task, encoder, prompt, words):
    names = load_task(f"textclf_{task}").labels.names
    block = {encoder: {"prompt": prompt, "words": dict(zip(names, words, strict=True))}}
    path = Path(folder, "candidate.yaml")
    head = f"task: candidate\nclass: !function {TASK_CLASS}\nextends: textclf_{task}\n"
    path.write_text(head + yaml.safe_dump({"rivals": block}))
    grid = {"tasks": [str(path)], "split": "dev", "limit": ITEMS[encoder], "output": folder}
    (cell,) = sweep(baselines=[{"baseline": encoder, "shots": 0}], **grid)
    if cell.error:
        sys.exit(cell.error)
    return read_run(cell.path).headline[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for encoder in sys.argv[1:] or ITEMS:
            for task, (sentences, clozes) in CANDIDATES.items():
                for prompt, words in clozes if encoder == "masked_lm" else sentences:
                    score = dev_score(folder, task, encoder, prompt, words)
                    print(
                        f"{encoder} | {task} | {100 * score:.1f} | {prompt} | {words}", flush=True
                    )
