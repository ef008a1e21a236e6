# The leaderboard on the robust tasks. A sweep keeps the records that are there, and runs the rest.
format: 1
tasks: textclf_robust
shots: [0, 6]
limit: 500
output: robust_runs
batch_size: 12
models:
  - model_args: pretrained=distilbert/distilgpt2,dtype=float32
  - model_args: pretrained=openai-community/gpt2,dtype=float32
  - model_args: pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,dtype=float32
baselines:
  - majority
  - naive_bayes
  - nbsvm
  - tfidf_logreg
  - tfidf_svm
  - embedding
