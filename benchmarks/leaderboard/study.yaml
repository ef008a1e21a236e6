# The leaderboard. A sweep keeps the records that are there, and runs the rest.
format: 1
tasks: textclf_robust
shots: [0, 6]
limit: 500
output: ../../textclf_tasks/lab/leaderboard
batch_size: 12
models:
  - model_args: pretrained=distilbert/distilgpt2,dtype=float32
  - model_args: pretrained=openai-community/gpt2,dtype=float32
  - model_args: pretrained=openai-community/gpt2-medium,dtype=float32
  - model_args: pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,dtype=float32
  - model_args: pretrained=HuggingFaceTB/SmolLM2-360M-Instruct,dtype=float32
  - model_args: pretrained=HuggingFaceTB/SmolLM2-1.7B-Instruct,dtype=float32
  # Six posts of 20NG do not fit the 512 tokens of flan-t5.
  - {model_args: "pretrained=google/flan-t5-small,dtype=float32", shots: 0}
  - {model_args: "pretrained=google/flan-t5-base,dtype=float32", shots: 0}
baselines:
  - majority
  - naive_bayes
  - nbsvm
  - tfidf_logreg
  - tfidf_svm
  - embedding
  - setfit
  - masked_lm
  - {baseline: masked_lm, encoder: FacebookAI/roberta-large}
  - nli
