import pytest

from textclf_tasks.prompting.answer_parser import AnswerParser
from textclf_tasks.prompting.replies import INVALID, Reason, Reply

WORDS = ("very negative", "negative", "neutral", "positive", "very positive")


def read(words, answer, finish="stop", is_chat=True):
    return AnswerParser(words, is_chat).read(Reply(answer, finish))


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("**Positive**", "positive"),
        ("Answer: negative.", "negative"),
        ("very negative", "very negative"),
        ("Very_Negative", "very negative"),
        ("It is **very** positive!", "very positive"),
        ('{"label": "neutral"}', "neutral"),
        ('```json\n{"reason": "it is positive in part", "sentiment": "negative"}\n```', "negative"),
        ("<think>positive or negative? Hmm.</think>\nneutral", "neutral"),
        ("Parts are positive, parts negative.\n\n**Final answer:** negative", "negative"),
        ("Some is positive, some negative.\nAnswer:\nneutral", "neutral"),
        ("Positive\n\nThe review has no negative words.", "positive"),
        ("It is not positive, it is negative.", "negative"),
        ("The review is positive rather than negative.", "positive"),
        ("The sentiment is positive. A positive review.", "positive"),
        ("Positive? Wait, it is sarcasm.\nAnswer: negative", "negative"),
        ("Negative\n\nThe film is actually dull.", "negative"),
        ("Answer: negative\nCorrection: positive", None),
        ("Negative.\n\nWait, actually on reflection it is positive.", None),
        ("Sentiment: mixed, with some negative elements", None),
        ("Mixed (leaning positive)", None),
        ("The user wants a label. Could be positive. Let me", None),
        ("not positive", None),
        ("not very positive", None),
        ("Answer: not **positive**", None),
        ("I wouldn\u2019t call it positive.", None),
        ("non-negative", None),
        ("This has nothing to do with positive.", None),
        ("Anything but positive.", None),
        ("I doubt it is positive.", None),
        ("It is unlikely to be neutral.", None),
        ("neither positive nor negative", None),
        ("positive or negative", None),
        ("positive\nnegative", None),
        ("Answer: positive\nAnswer: negative", None),
        ('{"label": ["positive", "neutral"]}', None),
        ('{"reason": "positive in part", "label": "mixed"}', None),
        ("It starts positive.\nAnswer: mixed", None),
        ("<think>It is probably positive", None),
        ("positively dreadful", None),
        ("", None),
    ],
)
def test_answers_as_models_write_them(answer, label):
    assert read(WORDS, answer)[0] == (WORDS.index(label) if label else INVALID)


@pytest.mark.parametrize(
    ("words", "answer", "index"),
    [
        (("spam", "not spam"), "This is not spam.", 1),
        (("yes", "no"), "No, it is not.", 1),
        (("yes", "no"), "I have no idea.", INVALID),
        (("yes", "no"), "Yes, there is no doubt.", 0),
        (("yes", "no"), "no it is not", 1),
        (("1", "2", "10"), "Label: 10.", 2),
        (("1", "2", "5"), "1.5", INVALID),
        (("C", "C++", "C#"), "It is C++.", 1),
        (("positive", "negative"), "very negative", 1),
    ],
)
def test_other_label_words(words, answer, index):
    assert read(words, answer)[0] == index


QUEUES = ("delivery", "account", "returns")


@pytest.mark.parametrize(
    ("words", "answer", "label"),
    [
        (QUEUES, "No account trouble here, though returns come up.\n\n_delivery_", "delivery"),
        (
            QUEUES,
            "They speak of an account and a parcel.\nThus the answer is delivery.",
            "delivery",
        ),
        (QUEUES, '{"why": "names an account", "desk": "returns"}', "returns"),
        (QUEUES, '{"first": "account", "second": "returns"}', None),
        (QUEUES, "analysisPerhaps account, or not.assistantfinalreturns", "returns"),
        (QUEUES, "<|channel|>analysis<|message|>It is delivery", None),
        (QUEUES, "Is it account?</think>delivery", "delivery"),
        (QUEUES, "Returns? Hardly.", None),
        (QUEUES, "Maybe:\n- delivery\n- returns", None),
        (("Food & Drink", "food"), "food and drink", "Food & Drink"),
        (("where is it?", "pay"), "Where is it", "where is it?"),
        (("F", "F#"), "`F#`", "F#"),
        (("体育", "财经"), "这篇文章属于体育类。", "体育"),
        (("体育", "财经"), "这不是体育。", None),
        (("A", "B"), "What a puzzle.", None),
        (("A", "B"), "Answer: B because of the tone", "B"),
        (("-1", "1", "3"), "-3", None),
        (("-1", "1", "3"), "\u22121", "-1"),
    ],
)
def test_reasoning_json_and_unusual_labels(words, answer, label):
    assert read(words, answer)[0] == (words.index(label) if label else INVALID)


@pytest.mark.parametrize(
    ("answer", "is_chat", "outcome"),
    [
        ("First, it sounds neutral. Then again the ending", True, (INVALID, Reason.CUT_OFF)),
        ("very", True, (INVALID, Reason.CUT_OFF)),
        ("neutral\n\nThe reviewer neither praises nor", True, (2, Reason.NONE)),
        (" neutral\nReview: a joy\nSentiment: positive", False, (2, Reason.NONE)),
        (" dull\nReview: a joy\nSentiment: positive", False, (INVALID, Reason.UNREADABLE)),
    ],
)
def test_an_answer_that_reached_the_limit(answer, is_chat, outcome):
    assert read(WORDS, answer, "length", is_chat) == outcome


@pytest.mark.parametrize(
    ("words", "text", "word"),
    [
        ("-1 0 1", "Label: \u20131", "-1"),
        ("1 2", "Label: \u20131", None),
        ("1 2", "1\u20132", None),
        ("A B C", "B, since it is a complaint", "B"),
        ("A B C", "It is a complaint, so C.", "C"),
        ("A B C", "It is a or b", None),
        ("A B C", "B, though A fits too", None),
        ("A B I", "B, I think", "B"),
    ],
)
def test_a_dash_is_a_minus_and_an_article_is_no_letter(words, text, word):
    index, _ = AnswerParser(words.split()).read(Reply(text))
    assert [*words.split(), None][index] == word
