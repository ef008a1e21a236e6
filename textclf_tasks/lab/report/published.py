"""Published results of supervised models on the full test sets, in percent."""

from typing import NamedTuple

_TASKS = tuple(f"textclf_{name}" for name in ("sst1", "sst2", "subj", "trec", "mr", "20ng"))
_WANG = "Wang and Manning 2012"
_BAYES = f"Socher et al. 2013; {_WANG}"

REFERENCES = {
    "Kim 2014": "Convolutional Neural Networks for Sentence Classification. EMNLP.",
    "Lai et al. 2015": "Recurrent Convolutional Neural Networks for Text Classification. AAAI.",
    "Socher et al. 2013": (
        "Recursive Deep Models for Semantic Compositionality Over a Sentiment Treebank. EMNLP."
    ),
    _WANG: "Baselines and Bigrams: Simple, Good Sentiment and Topic Classification. ACL.",
    "Zhou et al. 2016": (
        "Text Classification Improved by Integrating Bidirectional LSTM with Two-dimensional Max "
        "Pooling. COLING. Its SST-1 and Subj figures here are not checked against the paper."
    ),
}


class Published(NamedTuple):
    system: str
    source: str
    scores: dict[str, float]


def _result(system: str, source: str, *scores: float | None) -> Published:
    return Published(system, source, {t: s for t, s in zip(_TASKS, scores, strict=True) if s})


PUBLISHED = (
    _result("Naive Bayes, unigrams", _BAYES, 41.0, 81.8, 92.6, None, 77.9, None),
    _result("Naive Bayes, bigrams", _BAYES, 41.9, 83.1, 93.6, None, 79.0, None),
    _result("NBSVM, bigrams", _WANG, None, None, 93.2, None, 79.4, None),
    _result("Bag of words, logistic regression", "Lai et al. 2015", *[None] * 5, 92.81),
    _result("RCNN", "Lai et al. 2015", *[None] * 5, 96.49),
    _result("CNN-rand", "Kim 2014", 45.0, 82.7, 89.6, 91.2, 76.1, None),
    _result("CNN-static", "Kim 2014", 45.5, 86.8, 93.0, 92.8, 81.0, None),
    _result("CNN-non-static", "Kim 2014", 48.0, 87.2, 93.4, 93.6, 81.5, None),
    _result("CNN-multichannel", "Kim 2014", 47.4, 88.1, 93.2, 92.2, 81.1, None),
    _result("BLSTM-2DCNN", "Zhou et al. 2016", 52.4, 89.5, 94.0, 96.1, 82.3, 96.5),
)
