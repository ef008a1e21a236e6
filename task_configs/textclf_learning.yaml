# Tasks whose labels are shuffled numbers. `score` is the unweighted mean of their headline metrics.
group: textclf_learning
task:
  - textclf_trec_learning
  - textclf_trec_fine_learning
  - textclf_sst1_learning
  - textclf_20ng_fine_learning
aggregate_metric_list:
  - metric: score
    aggregation: mean
    weight_by_size: false
  - metric: auc_mu
    aggregation: mean
    weight_by_size: false
metadata:
  version: 1
