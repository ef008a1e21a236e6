task: textclf_20ng
class: !function textclf_tasks.harness.task.ClassificationTask
title: 20NG
about: "Usenet posts in four broad classes (Lang 1995). A prompt shows the subject and the body's start."
dataset: 20ng
metric: macro_f1
labels:
  comp: computers
  politics: politics
  rec: [recreation, sports, cars, motorcycles]  # Half of it is about vehicles.
  religion: religion
items_per_shot_set: 20
max_words: 70
max_chars: 350
generate: "Answer with one of these labels and nothing else: {labels}."
question: What is the topic of this post?
default_template: cloze
templates:  # Without its quotation marks a post has no end, and the cue reads as one more header.
  minimal:
    prompt: "Post: \"{text}\"\nTopic of this post:"
    probe: "Topic of this post:"
  instruction:
    instruction: "Classify the topic of each text as one of: {labels}."
    prompt: "Text: \"{text}\"\nTopic of this text:"
    probe: "Topic of this text:"
  question:
    prompt: "Text: \"{text}\"\nQuestion: What is the topic of this text?\nAnswer:"
    probe: "Question: What is the topic of this text?\nAnswer:"
  cloze:
    prompt: "Text: \"{text}\"\nQuestion: What is the topic of this text?\nAnswer: It is about"
    probe: "Question: What is the topic of this text?\nAnswer: It is about"
  synonyms:
    prompt: "Text: \"{text}\"\nQuestion: What is the topic of this text?\nAnswer:"
    probe: "Question: What is the topic of this text?\nAnswer:"
    words:
      comp: technology
      politics: government
      rec: [sports, recreation, cars, motorcycles]
      religion: faith
rivals:
  nli:
    prompt: "This post is about {label}."
    words: {rec: sports}
  embedding:
    prompt: "This post is about {label}."
    words: {comp: computers, politics: politics, rec: sports and vehicles, religion: religion}
  masked_lm:
    prompt: "{text} This post is about {label}."
    words: {rec: sports}
metadata:
  version: 2
