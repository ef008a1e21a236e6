task: textclf_sst1_learning
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_sst1
title: Learning SST-1
about: "SST-1's five classes, behind numbers that a model must learn from its shots."
items_per_shot_set: 20
metadata:
  label_words: shuffled
