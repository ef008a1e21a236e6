task: textclf_mr
class: !function textclf_tasks.harness.task.ClassificationTask
title: MR
about: "Movie-review sentences (Pang and Lee 2005). Every item is scored, with shots from other folds."
dataset: mr
metric: acc
labels:
  negative: negative
  positive: positive
items_per_shot_set: 20
max_words: 70
max_chars: 350
generate: "Answer with one of these labels and nothing else: {labels}."
question: How does this review judge the movie?
default_template: minimal
templates:
  minimal:
    prompt: "Review: {text}\nSentiment:"
  instruction:
    instruction: "Classify the sentiment of each movie review as one of: {labels}."
    prompt: "Review: {text}\nSentiment:"
  question:
    prompt: "{text}\nQuestion: Is this review positive or negative?\nAnswer:"
  cloze:
    prompt: "{text} All in all, the movie was"
    words: {negative: terrible, positive: great}
  synonyms:
    instruction: "Rate the movie in each review as one of: {labels}."
    prompt: "Review: {text}\nThe movie is"
    words: {negative: bad, positive: good}
rivals:
  nli:
    prompt: "This review is {label}."
  embedding:
    prompt: "The movie is {label}."
    words: {negative: terrible, positive: great}
  masked_lm:
    prompt: "{text} It was {label}."
    words: {negative: terrible, positive: great}
metadata:
  version: 1
