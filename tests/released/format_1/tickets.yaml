# After an edit, check it with `textclf check` and read a prompt with `textclf show`.
task: tickets
class: !function textclf_tasks.harness.task.ClassificationTask
dataset:  # Paths are relative to this file.
  train: tickets.csv
  text: body
  label: queue
  split_seed: 0
metric: acc  # or macro_f1
labels:  # The value in the data, then the word that the model sees. Edit the words freely.
  billing: billing
  bug: bug
max_words: 200  # Longer texts are cut; punctuation counts as words.
max_chars: 1200
generate: "Answer with one of these and nothing else: {labels}."  # added in generate mode
default_template: instruction
templates:  # The answer follows the prompt. {labels} lists the words.
  instruction:
    instruction: "Classify each text as one of: {labels}."
    prompt: "Text: {text}\nLabel:"
  minimal:
    prompt: "Text: {text}\nLabel:"
metadata:
  version: 1  # Raise it when an edit can change a score.
