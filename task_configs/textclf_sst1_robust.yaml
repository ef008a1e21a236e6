task: textclf_sst1_robust
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_sst1
title: Robust SST-1
templates:
  synonyms:  # No two words begin alike, so that top_logprobs can tell them apart.
    words: {very_negative: awful, very_positive: excellent}
metadata:
  version: 1
  items_per_block: 20
