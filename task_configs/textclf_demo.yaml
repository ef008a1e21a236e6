task: textclf_demo
class: !function textclf_tasks.harness.task.ClassificationTask
title: Demo
about: "Short sentences on four topics, written and labelled by a language model. Not a benchmark."
dataset: demo
metric: acc
labels:
  food: food
  sports: sports
  technology: technology
  travel: travel
max_words: 70
max_chars: 350
generate: "Answer with one of these labels and nothing else: {labels}."
question: What is the topic of this text?
default_template: instruction
templates:
  minimal:
    prompt: "Text: {text}\nTopic:"
  instruction:
    instruction: "Classify the topic of each text as one of: {labels}."
    prompt: "Text: {text}\nTopic:"
  question:
    prompt: "{text}\nQuestion: Which topic is this about: {labels}?\nAnswer:"
  cloze:
    prompt: "{text}\nThis text is about"
  synonyms:
    instruction: "Classify the topic of each text as one of: {labels}."
    prompt: "Text: {text}\nTopic:"
    words: {food: cooking, sports: athletics, technology: computing, travel: tourism}
metadata:
  version: 1
