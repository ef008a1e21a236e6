"""Prints the vectors of TREC's words from several files side by side, in GloVe's text format.

Usage: python benchmarks/joined_vectors.py FILE FILE... > joined.txt
"""

import sys

import numpy as np
from textclf_tasks.lab.systems.baselines.word_networks import read_vectors

from textclf_tasks import load_corpus, load_task
from textclf_tasks.lab.systems.baselines.classical import TOKEN

LENGTH = 6.6  # of each part: the mean of en_core_web_lg 3.8.0's, so that neither outweighs

corpus = load_corpus(load_task("textclf_trec"))
texts = (each.original for split in corpus.names for each in corpus.items(split))
words = frozenset(word for text in texts for word in TOKEN.findall(text))
sets = [read_vectors(path, words) for path in sys.argv[1:]]
missing = [np.zeros(len(next(iter(each.values())))) for each in sets]
for word in sorted(set().union(*sets)):
    parts = [
        LENGTH * each[word] / np.linalg.norm(each[word]) if word in each else zeros
        for each, zeros in zip(sets, missing, strict=True)
    ]
    print(word, *np.concatenate(parts).round(3))
