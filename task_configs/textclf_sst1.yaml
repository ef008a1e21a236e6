task: textclf_sst1
class: !function textclf_tasks.harness.task.ClassificationTask
title: SST-1
about: "Stanford Sentiment Treebank sentences in five classes (Socher et al. 2013)."
dataset: sst1
metric: acc
labels:
  very_negative: terrible
  negative: bad
  neutral: okay
  positive: good
  very_positive: great
items_per_shot_set: 20
max_words: 70
max_chars: 350
generate: "Answer with one of these labels and nothing else: {labels}."
question: How does this review judge the movie?
default_template: question
templates:
  minimal:
    prompt: "Review: {text}\nSentiment:"
  instruction:
    instruction: "Rate the movie in each review as one of: {labels}."
    prompt: "Review: {text}\nThe movie is"
  question:
    prompt: "{text}\nQuestion: Is the movie terrible, bad, okay, good or great?\nAnswer:"
  cloze:
    prompt: "{text} All in all, the movie was"
  synonyms:
    instruction: "Classify the sentiment of each movie review as one of: {labels}."
    prompt: "Review: {text}\nSentiment:"
    words:
      very_negative: very negative
      negative: negative
      neutral: neutral
      positive: positive
      very_positive: very positive
rivals:
  nli:
    prompt: "The movie is {label}."
  embedding:
    prompt: "The movie is {label}."
  masked_lm:
    prompt: "{text} All in all, the movie is {label}."
metadata:
  version: 1
