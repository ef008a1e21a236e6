# The learning curve. A number of shots that does not fit a model is skipped.
format: 1
tasks: textclf_trec_learning
shots: [1, 4, 16]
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
  - model_args: pretrained=google/flan-t5-small,dtype=float32
  - model_args: pretrained=google/flan-t5-base,dtype=float32
baselines:
  - nbsvm
  - tfidf_logreg
  - embedding
