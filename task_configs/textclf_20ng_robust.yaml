task: textclf_20ng_robust
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_20ng
title: Robust 20NG
rivals:  # An encoder's five wordings, which take turns as the templates do.
  nli: &sentences
    - prompt: "This post is about {label}."
    - {prompt: "The topic of this post is {label}.", words: &wide {rec: sports and vehicles}}
    - {prompt: "This is a discussion of {label}.", words: *wide}
    - {prompt: "A message to a newsgroup on {label}.", words: &sports {rec: sports}}
    - prompt: "This text is about {label}."
      words: &synonyms {comp: technology, politics: government, rec: sports, religion: faith}
  embedding: *sentences
  masked_lm:
    - prompt: "{text} This post is about {label}."
    - {prompt: "A post on {label}: {text}", words: *sports}
    - {prompt: "{text} The topic of this post is {label}.", words: *sports}
    - {prompt: "Topic: {label}. Post: {text}", words: *sports}
    - {prompt: "{text} This text is about {label}.", words: *synonyms}
metadata:
  version: 2
  items_per_block: 20
