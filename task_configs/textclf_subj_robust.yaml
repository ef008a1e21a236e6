task: textclf_subj_robust
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_subj
title: Robust Subj
metadata:
  version: 1
  items_per_block: 20
