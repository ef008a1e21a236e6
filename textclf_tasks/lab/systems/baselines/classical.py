"""Baselines over counts of words."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_sample_weight

from textclf_tasks.corpora.corpus import UNSPACED
from textclf_tasks.lab.systems.baselines.training_data import Classify, TrainingJob

UNSEEN_CLASS = -1e4  # the score of a class with no training example
NBSVM_INTERPOLATION = 0.25  # the paper's beta
TOKEN = re.compile(r"\w+(?:'\w+)?|'\w+|[^\w\s]")
# Where a script has no spaces, each character is a token, and so n-grams are of characters.
_LETTER = rf"[^\W{UNSPACED}]"
_COUNTED = rf"{_LETTER}+(?:'{_LETTER}+)?|'{_LETTER}+|\S"

Score = Callable[[Any], np.ndarray]  # from features to a column for each class that it has seen
Fit = Callable[[Any, np.ndarray, np.ndarray | None], Score]  # from features, classes and weights


def majority(job: TrainingJob) -> Classify:
    def fit(_: Any, gold: np.ndarray, __: Any) -> Score:
        sizes = np.unique(gold, return_counts=True)[1]
        return lambda _: np.log(sizes / len(gold))

    def no_features(texts: Sequence[str]) -> np.ndarray:
        return np.zeros((len(texts), 0))

    return classifier(job, fit, no_features(job.train.texts), no_features)


def naive_bayes(job: TrainingJob) -> Classify:
    """Fits multinomial NB with add-one smoothing to binary counts (Wang and Manning 2012)."""

    def fit(train: Any, gold: np.ndarray, weights: Any) -> Score:
        return MultinomialNB().fit(train, gold, weights).predict_log_proba

    return classifier(job, fit, *_features(job, CountVectorizer, binary=True))


def tfidf_logreg(job: TrainingJob) -> Classify:
    def fit(train: Any, gold: np.ndarray, weights: Any) -> Score:
        model = LogisticRegression(C=job.settings["c"], solver="newton-cg")
        return model.fit(train, gold, weights).predict_log_proba

    return classifier(job, fit, *_features(job, TfidfVectorizer, sublinear_tf=True))


def tfidf_svm(job: TrainingJob) -> Classify:
    def fit(train: Any, gold: np.ndarray, weights: Any) -> Score:
        svm = LinearSVC(C=job.settings["c"], dual=True, tol=0.01, random_state=0)
        svm.fit(train, gold, weights)
        return lambda test: _per_class(svm.decision_function(test))

    return classifier(job, fit, *_features(job, TfidfVectorizer, sublinear_tf=True))


def nbsvm(job: TrainingJob) -> Classify:
    """Fits one-vs-rest SVMs to Naive Bayes log-count ratios (Wang and Manning 2012)."""

    def margin(train: Any, is_member: np.ndarray, weights: Any) -> Score:
        inside, outside = (1 + train.T @ side.astype(float) for side in (is_member, ~is_member))
        ratios = np.log(inside / inside.sum()) - np.log(outside / outside.sum())
        # The dual solver takes minutes on SST's phrases, whose ratios vary widely in size.
        svm = LinearSVC(C=job.settings["c"], dual=False, tol=0.01)
        svm.fit(train @ sparse.diags(ratios), is_member, weights)
        learnt = NBSVM_INTERPOLATION * svm.coef_[0]
        blended = (1 - NBSVM_INTERPOLATION) * np.abs(svm.coef_).mean() + learnt
        slopes, intercept = ratios * blended, NBSVM_INTERPOLATION * svm.intercept_[0]
        return lambda test: test @ slopes + intercept

    def fit(train: Any, gold: np.ndarray, weights: Any) -> Score:
        classes = np.unique(gold)
        if len(classes) == 2:
            second = margin(train, gold == classes[1], weights)
            return lambda test: _per_class(second(test))
        margins = [margin(train, gold == each, weights) for each in classes]
        return lambda test: np.column_stack([each(test) for each in margins])

    return classifier(job, fit, *_features(job, CountVectorizer, binary=True))


def _per_class(margins: np.ndarray) -> np.ndarray:
    return margins if margins.ndim == 2 else np.column_stack([-margins, margins]) / 2


def _features(job: TrainingJob, kind: Any, **settings: Any) -> tuple[Any, Classify]:
    ngrams = 1, job.settings["ngrams"]
    vectorizer = kind(token_pattern=_COUNTED, ngram_range=ngrams, **settings)
    return vectorizer.fit_transform(job.train.texts), vectorizer.transform


def classifier(job: TrainingJob, fit: Fit, train: Any, features_of: Classify) -> Classify:
    """Fits on the features `train`, once for each label if multi-label, and returns `classify`."""
    is_binary = len(job.labels) == 2 and not job.labels.multilabel
    job.meter.ready(train.shape[1] * (1 if is_binary else len(job.labels)))  # its weights
    if not job.labels.multilabel:
        score = _fit_seen_classes(job, fit, train, job.train.gold, len(job.labels))
        return lambda texts: score(features_of(texts))

    def chained(features: Any, label: np.ndarray) -> Any:
        """Adds a label to the features with `chains`, so later labels see it (Read et al. 2011)."""
        if not job.settings.get("chains"):
            return features
        return sparse.hstack([features, label[:, None]], format="csr", dtype=float)

    by_label = []
    for gold in job.train.gold.T:
        by_label.append(_fit_seen_classes(job, fit, train, gold, 2))
        train = chained(train, gold)

    def classify(texts: Sequence[str]) -> np.ndarray:
        test, log_odds = features_of(texts), []
        for score in by_label:
            no, yes = score(test).T
            log_odds.append(yes - no)
            test = chained(test, yes > no)
        return np.column_stack(log_odds)

    return classify


def _fit_seen_classes(
    job: TrainingJob, fit: Fit, train: Any, gold: np.ndarray, classes: int
) -> Score:
    seen, is_weighted = np.unique(gold), job.settings.get("class_weights")
    weights = compute_sample_weight("balanced", gold) if is_weighted else None
    fitted = fit(train, gold, weights) if len(seen) > 1 else None

    def score(test: Any) -> np.ndarray:
        scores = np.full((test.shape[0], classes), UNSEEN_CLASS)
        scores[:, seen] = fitted(test) if fitted else 0
        return np.maximum(scores, UNSEEN_CLASS)

    return score
