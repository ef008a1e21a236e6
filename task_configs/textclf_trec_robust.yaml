task: textclf_trec_robust
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_trec
title: Robust TREC
templates:  # Three classes hold more than their first word says.
  minimal: &described
    words:
      DESC: [description, definition, reason, method]
      HUM: [person, organization]
      NUM: [number, date]
  instruction: *described
  question: *described
  cloze: &defined
    words:
      DESC: [definition, description, reason, method]
      HUM: [person, organization]
      NUM: [number, date]
  synonyms: *defined
rivals:  # An encoder's five wordings, which take turns as the templates do.
  nli: &sentences
    - prompt: "This question asks {label}."
      words:
        ABBR: what an abbreviation stands for
        DESC: "what something means, or why or how"
        ENTY: the name of a thing
        HUM: who someone is
        LOC: where a place is
        NUM: "how many, how much or when"
    - prompt: "This question asks for {label}."
      words: &types
        ABBR: an abbreviation
        DESC: a description
        ENTY: an entity
        HUM: a person
        LOC: a location
        NUM: a number
    - {prompt: "The answer is {label}.", words: *types}
    - prompt: "The answer to this question is the {label}."
      words: &nouns {ABBR: acronym, DESC: definition, ENTY: thing, HUM: person, LOC: place, NUM: number}
    - prompt: "The type of the answer is {label}."
  embedding: *sentences
  masked_lm:
    - {prompt: "{text} The answer is the {label}.", words: *nouns}
    - {prompt: "A {label} question: {text}", words: *nouns}
    - {prompt: "{text} It asks for the {label}.", words: *nouns}
    - prompt: "Question: {text} Answer type: {label}."
    - prompt: "{text} Give the {label}."
metadata:
  version: 1
  items_per_block: 20
