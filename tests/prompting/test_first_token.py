import math

import pytest

from textclf_tasks.prompting.first_token import FirstToken
from textclf_tasks.prompting.replies import Reason, Reply


def read(words, top):
    reply = Reply(top=tuple((token, math.log(share)) for token, share in top.items()))
    scores, unlisted, reason = FirstToken(words).read(reply)
    return [round(math.exp(score), 3) for score in scores], unlisted, reason


def test_spellings_of_a_label_add_up():
    top = {"Pos": 0.4, " positive": 0.2, "\u2581NEGATIVE": 0.1, "positively": 0.1, "p": 0.1}
    assert read(("negative", "positive"), top) == ([0.1, 0.6], 0, Reason.NONE)


def test_the_start_of_a_listed_token_is_the_start_of_another_word():
    top = {"pe": 0.3, "place": 0.25, "person": 0.2, "Pe": 0.01}
    assert read(("person", "place"), top)[0] == [0.21, 0.25]


def test_an_unlisted_label_gets_the_lower_of_the_last_token_and_what_is_left_over():
    assert read(("yes", "no"), {"yes": 0.5, "maybe": 0.1})[:2] == ([0.5, 0.1], 1)
    assert read(("yes", "no"), {"yes": 0.6, "maybe": 0.39})[:2] == ([0.6, 0.01], 1)


def test_a_word_that_opens_a_sentence_starts_no_label():
    assert read(("theatre", "animal"), {"The": 0.8, "An": 0.1})[2] is Reason.UNREADABLE


def test_a_likeliest_token_that_starts_two_labels_is_no_answer():
    words = ("entity", "entertainment", "place")
    assert read(words, {"ent": 0.7, "place": 0.2})[2] is Reason.UNREADABLE
    assert read(words, {"ent": 0.2, "place": 0.7})[2] is Reason.NONE


@pytest.mark.parametrize(
    ("words", "alike"),
    [
        (("very good", "bad", "very bad"), ["very good", "very bad"]),
        (("1", "10", "2"), ["1", "10"]),
        (("Sport", "sports"), ["Sport", "sports"]),
        (("negative", "neutral"), []),
    ],
)
def test_labels_that_begin_alike(words, alike):
    assert FirstToken(words).alike() == alike
