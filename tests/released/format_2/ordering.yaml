format: 1
tasks: [textclf_demo]
shots: [4]
limit: 10
ordering: [global_entropy, local_entropy]
shot_labels: [gold, random]
output: runs
model: dummy
model_args: pretrained=checkpoint
