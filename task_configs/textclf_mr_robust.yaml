task: textclf_mr_robust
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_mr
title: Robust MR
metadata:
  version: 1
  items_per_block: 20
