format: 1
tasks: [textclf_demo]
shots: [3]
limit: 10
samplers: [balanced, shortest, drawn]
calibration: [none, halved]
output: runs
model: dummy
model_args: pretrained=checkpoint
baselines:
  - {baseline: shared_words, weight: 2}
  - by_length
