task: textclf_trec_learning
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_trec
title: Learning TREC
about: "TREC's six classes, behind numbers that a model must learn from its shots."
items_per_shot_set: 20
metadata:
  label_words: shuffled
