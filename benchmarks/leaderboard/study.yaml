# What the leaderboard runs. Name a model or --baselines on the command line.
format: 1
tasks: textclf
shots: [0, 6]
seeds: 5
limit: 300
batch_size: 12
