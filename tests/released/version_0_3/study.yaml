format: 1
tasks: [textclf_demo]
shots: [0, 4]
limit: 20
items_per_block: [0, 5]
calibration: [none, contextual]
max_words: 8
output: runs
model_args: pretrained=checkpoint
models:
  - {model: textclf_hf, name: Plain}
  - {model: textclf_hf, apply_chat_template: true, system_instruction: Be brief., shots: 2}
baselines:
  - {baseline: tfidf_svm, c: 2}
