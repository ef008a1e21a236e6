task: textclf_sst1_robust
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_sst1
title: Robust SST-1
templates:
  synonyms:  # No two words begin alike, so that top_logprobs can tell them apart.
    words: {very_negative: awful, very_positive: excellent}
rivals:  # An encoder's five wordings, which take turns as the templates do.
  nli: &sentences
    - prompt: "The movie is {label}."
    - prompt: "This review is {label}."
      words: &sentiments
        very_negative: very negative
        negative: negative
        neutral: neutral
        positive: positive
        very_positive: very positive
    - {prompt: "The sentiment of this review is {label}.", words: *sentiments}
    - prompt: "All in all, the movie was {label}."
    - prompt: "The reviewer {label} the movie."
      words:
        very_negative: hated
        negative: disliked
        neutral: had mixed feelings about
        positive: liked
        very_positive: loved
  embedding: *sentences
  masked_lm:
    - prompt: "{text} All in all, the movie is {label}."
    - prompt: "{text} It was {label}."
    - prompt: "{text} The movie is {label}."
    - prompt: "The movie is {label}: {text}"
    - prompt: "{text} This review is {label}."
      words:
        very_negative: awful
        negative: negative
        neutral: neutral
        positive: positive
        very_positive: excellent
metadata:
  version: 1
  items_per_block: 20
