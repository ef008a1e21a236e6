task: textclf_sst2_robust
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_sst2
title: Robust SST-2
metadata:
  version: 1
  items_per_block: 20
