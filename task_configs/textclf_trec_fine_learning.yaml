task: textclf_trec_fine_learning
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_trec_fine
title: Learning TREC-50
about: "TREC's 50 fine classes, behind numbers that a model must learn from its shots."
items_per_shot_set: 20
metadata:
  label_words: shuffled
