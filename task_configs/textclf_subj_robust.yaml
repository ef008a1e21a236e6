task: textclf_subj_robust
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_subj
title: Robust Subj
rivals:  # An encoder's five wordings, which take turns as the templates do.
  nli: &sentences
    - prompt: "This is {label}."
      words: {objective: "a summary of a story's plot", subjective: "a critic's opinion of a movie"}
    - prompt: "This sentence is {label}."
      words: &classes {objective: objective, subjective: subjective}
    - prompt: "This sentence is from the movie's {label}."
      words: &sources {objective: plot, subjective: review}
    - prompt: "This sentence {label}."
      words: {objective: tells a story, subjective: gives an opinion}
    - prompt: "This is {label} statement about a movie."
      words: {objective: an objective, subjective: a subjective}
  embedding: *sentences
  masked_lm:
    - {prompt: "From the movie's {label}: {text}", words: *sources}
    - {prompt: "{text} This is {label}.", words: *classes}
    - {prompt: "{text} This sentence is from the movie's {label}.", words: *sources}
    - prompt: "{text} That is the {label}."
    - {prompt: "This sentence is {label}: {text}", words: *classes}
metadata:
  version: 1
  items_per_block: 20
