task: textclf_subj
class: !function textclf_tasks.harness.task.ClassificationTask
title: Subj
about: "Review snippets against plot summaries (Pang and Lee 2004). Shots come from other folds."
dataset: subj
metric: acc
labels:
  objective: objective
  subjective: subjective
items_per_shot_set: 20
max_words: 70
max_chars: 350
generate: "Answer with one of these labels and nothing else: {labels}."
question: What kind of sentence about a movie is this?
default_template: synonyms
templates:
  minimal:
    prompt: "Sentence: {text}\nType:"
  instruction:
    instruction: "Classify each sentence about a movie as one of: {labels}."
    prompt: "Sentence: {text}\nType:"
  question:
    prompt: "{text}\nQuestion: Is this sentence subjective or objective?\nAnswer:"
  cloze:
    prompt: "{text}\nThis sentence is from the movie's"
    words: {objective: plot, subjective: review}
  synonyms:
    instruction: "Say whether each sentence tells a movie's story or gives an opinion of it."
    prompt: "Sentence: {text}\nType:"
    words: {objective: story, subjective: opinion}
rivals:
  nli:
    prompt: "This is {label}."
    words: {objective: "a summary of a story's plot", subjective: "a critic's opinion of a movie"}
  embedding:
    prompt: "This is {label}."
    words: {objective: "a summary of a story's plot", subjective: "a critic's opinion of a movie"}
  masked_lm:
    prompt: "From the movie's {label}: {text}"
    words: {objective: plot, subjective: review}
metadata:
  version: 1
