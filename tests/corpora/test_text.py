from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textclf_tasks.corpora.builtin.detokenize import detokenize
from textclf_tasks.corpora.builtin.newsgroups import subject_and_body
from textclf_tasks.corpora.builtin.sst import phrases
from textclf_tasks.corpora.corpus import Example
from textclf_tasks.corpora.splits import stratified_order


@pytest.mark.parametrize(
    ("tokenised", "text"),
    [
        ("It is n't -LRB- quite -RRB- Ann 's best .", "It isn't (quite) Ann's best."),
        ("Who sang `` Go '' and ` Stay ' ?", "Who sang \"Go\" and 'Stay'?"),
        ('a " good " film , or " bad " . . .', 'a "good" film, or "bad"...'),
        ("half\\/half for $ 5 , the stars ' fee", "half/half for $5, the stars' fee"),
        ("costs $9 . 50 or 1 , 000 at 10 : 30", "costs $9.50 or 1,000 at 10:30"),
        ("get 'em in the '70s", "get 'em in the '70s"),
        ("salt &#38 ; pepper", "salt & pepper"),
    ],
)
def test_tokenisation_is_undone(tokenised, text):
    assert detokenize(tokenised) == text


def test_a_tree_yields_every_phrase_and_keeps_no_break_spaces():
    assert list(phrases("(3 (2 8\xa01\\/2) (4 (2 is) (4 fun)))")) == [
        ("8\xa01\\/2", 2),
        ("is", 2),
        ("fun", 4),
        ("is fun", 4),
        ("8\xa01\\/2 is fun", 3),
    ]


def test_a_post_shows_its_subject_and_body_only():
    post = "From: a\nSubject: Fast\n cars\nOrganization: Motor Club\n\nOne.\n\nSubject: two"
    assert subject_and_body(post) == "Fast cars\nOne. Subject: two"


@given(st.lists(st.integers(1, 60), min_size=2, max_size=5))
def test_every_prefix_keeps_the_class_proportions(sizes):
    examples = [Example(f"{c}-{i}", "", str(c), "") for c, n in enumerate(sizes) for i in range(n)]
    ordered = stratified_order(examples)
    assert ordered == stratified_order(examples[::-1])
    assert sorted(ordered) == sorted(examples)
    seen = Counter()
    for length, example in enumerate(ordered, 1):
        seen[example.label] += 1
        for label, size in enumerate(sizes):
            share = size / len(examples)
            assert abs(seen[str(label)] - share * length) <= 1 + share * len(sizes)


@pytest.mark.parametrize(
    "opening",
    [
        "In article <1a@b.edu> kim@b.edu (Kim) writes:",
        "In article <1a@b.edu>,\nkim@b.edu (Kim) writes:",
        "Kim (kim@b.edu) wrote:",
        ">> In <1a@b.edu> kim@b.edu writes:",
    ],
)
def test_a_post_loses_its_attributions_addresses_and_marks_of_quotation(opening):
    body = "> The brakes\n|> >squeal.\nKL> She says that too.\n________\nMail a@b.org: 2 > 1..."
    post = f"Subject: Re: RE: Fast cars\n\n{opening}\n{body}"
    assert (
        subject_and_body(post) == "Fast cars\nThe brakes squeal. She says that too. Mail 2 > 1..."
    )


def test_a_quoted_posts_headers_do_not_give_its_group_away():
    post = "Subject: Help\n\n> Xref: a rec.autos:1\n> Newsgroups: rec.autos\n> It stalls."
    assert subject_and_body(post) == "Help\nIt stalls."
