task: textclf_sst2_robust
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_sst2
title: Robust SST-2
rivals:  # An encoder's five wordings, which take turns as the templates do.
  nli: &sentences
    - prompt: "This review is {label}."
    - {prompt: "The movie is {label}.", words: {negative: terrible, positive: great}}
    - prompt: "The sentiment of this review is {label}."
    - {prompt: "This is a {label} movie.", words: {negative: bad, positive: good}}
    - {prompt: "The reviewer {label} the movie.", words: {negative: disliked, positive: liked}}
  embedding: *sentences
  masked_lm:
    - {prompt: "{text} It was {label}.", words: &strong {negative: terrible, positive: great}}
    - {prompt: "{text} The movie is {label}.", words: {negative: bad, positive: good}}
    - {prompt: "{text} All in all, the movie was {label}.", words: *strong}
    - prompt: "{text} This review is {label}."
    - prompt: "A {label} review: {text}"
metadata:
  version: 1
  items_per_block: 20
