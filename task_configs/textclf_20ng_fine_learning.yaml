task: textclf_20ng_fine_learning
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_20ng_fine
title: Learning 20NG-15
about: "The 15 newsgroups, behind numbers that a model must learn from its shots."
items_per_shot_set: 20
metadata:
  label_words: shuffled
