task: textclf_20ng_robust
class: !function textclf_tasks.harness.task.ClassificationTask
extends: textclf_20ng
title: Robust 20NG
templates:  # Half of `rec` is about cars and motorcycles.
  minimal: {words: {rec: [recreation, sports, cars, motorcycles]}}
  instruction: {words: {rec: [recreation, sports, cars, motorcycles]}}
  question: {words: {rec: [recreation, sports, cars, motorcycles]}}
  cloze: {words: {rec: [recreation, sports, cars, motorcycles]}}
  synonyms: {words: {rec: [recreation, sports, cars, motorcycles]}}
metadata:
  version: 1
  items_per_block: 20
