"""Times `predict` with tfidf_svm on large files, beside pandas and scikit-learn by hand."""

import tempfile
from pathlib import Path

from measuring import run, write_texts

BY_HAND = """
import pandas
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
train, new = pandas.read_csv("train.csv"), pandas.read_csv("new.csv")
model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC(tol=0.01))
new["prediction"] = model.fit(train.text, train.label).predict(new.text)
new.to_csv("peer.csv", index=False)
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_texts(Path(scratch, "train.csv"), 5000)
        for command in ("new big --train train.csv", "baseline tfidf_svm --tasks big.yaml"):
            run("textclf", *command.split(), cwd=scratch)
        for rows in (100_000, 1_000_000):
            write_texts(Path(scratch, "new.csv"), rows)
            ours = run("textclf", "predict", "runs", "new.csv", f"--output={rows}.csv", cwd=scratch)
            peer = run("python", "-c", BY_HAND, cwd=scratch)
            print(
                f"{rows:,} rows: {ours[0]:.1f} s and {ours[1]:.0f} MB; "
                f"by hand {peer[0]:.1f} s and {peer[1]:.0f} MB; {ours[0] / peer[0]:.2f} x the time"
            )
