# The other learning tasks, for the smallest model whose context holds their shots.
format: 1
tasks: [textclf_sst1_learning, textclf_trec_fine_learning, textclf_20ng_fine_learning]
shots: [1, 4]
limit: 500
output: ../../textclf_tasks/lab/leaderboard
batch_size: 12
models:
  - model_args: pretrained=HuggingFaceTB/SmolLM2-135M-Instruct,dtype=float32
baselines:
  - embedding
