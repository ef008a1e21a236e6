# The training items of SST-2, which the report sets against the leaderboard's test items.
format: 1
tasks: textclf_sst2_robust
split: train
shots: 0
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
  - embedding
  - masked_lm
  - {baseline: masked_lm, encoder: FacebookAI/roberta-large}
  - nli
