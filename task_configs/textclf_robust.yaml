# The six benchmarks in blocks of 20 items. Each block has its own shots, and the templates take turns.
group: textclf_robust
task:
  - textclf_mr_robust
  - textclf_sst1_robust
  - textclf_sst2_robust
  - textclf_subj_robust
  - textclf_trec_robust
  - textclf_20ng_robust
aggregate_metric_list:
  - metric: score
    aggregation: mean
    weight_by_size: false
  - metric: auc_mu
    aggregation: mean
    weight_by_size: false
metadata:
  version: 1
