format: 1
tasks: [textclf_demo]
shots: [6]
limit: 20
output: runs
baselines:
  - {baseline: naive_bayes, shots: "4,6"}
