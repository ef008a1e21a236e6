task: textclf_trec_robust
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_trec
title: Robust TREC
templates:  # Three classes hold more than their first word says.
  minimal: &described
    words:
      DESC: [description, definition, reason, method]
      HUM: [person, organization]
      NUM: [number, date]
  instruction: *described
  question: *described
  cloze: &defined
    words:
      DESC: [definition, description, reason, method]
      HUM: [person, organization]
      NUM: [number, date]
  synonyms: *defined
metadata:
  version: 1
  items_per_block: 20
