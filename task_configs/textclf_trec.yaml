task: textclf_trec
class: !function textclf_tasks.harness.task.ClassificationTask
title: TREC
about: "Questions, by the type of answer that they ask for (Li and Roth 2002)."
dataset: trec
metric: acc
labels:
  ABBR: abbreviation
  DESC: description
  ENTY: entity
  HUM: person
  LOC: location
  NUM: number
items_per_shot_set: 20
max_words: 70
max_chars: 350
generate: "Answer with one of these labels and nothing else: {labels}."
question: What type of answer does this question ask for?
default_template: minimal
templates:
  minimal:
    prompt: "Question: {text}\nAnswer type:"
  instruction:
    instruction: "Classify each question by whether its answer is a description, entity, number, location, person or abbreviation."
    prompt: "Question: {text}\nAnswer type:"
  question:
    prompt: "{text}\nQuestion: Does this ask for a description, entity, number, location, person or abbreviation?\nAnswer:"
  cloze:
    prompt: "{text}\nThe answer to this question is the"
    words: {ABBR: acronym, DESC: definition, ENTY: thing, HUM: person, LOC: place, NUM: number}
  synonyms:
    instruction: "Say what each question asks for: a definition, thing, number, place, person or acronym."
    prompt: "Question: {text}\nIt asks for the"
    words: {ABBR: acronym, DESC: definition, ENTY: thing, HUM: person, LOC: place, NUM: number}
rivals:
  nli:
    prompt: "This question asks {label}."
    words:
      ABBR: what an abbreviation stands for
      DESC: "what something means, or why or how"
      ENTY: the name of a thing
      HUM: who someone is
      LOC: where a place is
      NUM: "how many, how much or when"
  embedding:
    prompt: "This question asks {label}."
    words:
      ABBR: what an abbreviation stands for
      DESC: "what something means, or why or how"
      ENTY: the name of a thing
      HUM: who someone is
      LOC: where a place is
      NUM: "how many, how much or when"
  masked_lm:
    prompt: "{text} The answer is the {label}."
    words: {ABBR: acronym, DESC: definition, ENTY: thing, HUM: person, LOC: place, NUM: number}
metadata:
  version: 1
