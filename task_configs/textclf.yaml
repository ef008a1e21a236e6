# The six benchmarks of Zhou et al. 2016. `score` is the unweighted mean of their headline metrics.
group: textclf
task:
  - textclf_mr
  - textclf_sst1
  - textclf_sst2
  - textclf_subj
  - textclf_trec
  - textclf_20ng
aggregate_metric_list:
  - metric: score
    aggregation: mean
    weight_by_size: false
  - metric: auc_mu
    aggregation: mean
    weight_by_size: false
metadata:
  version: 1
