format: 1
tasks: [textclf_demo]
shots: [2]
limit: 6
mode: [generate, top_logprobs]
ask_for: [words, letters]
output: runs
model: textclf_api
model_args: model=served,base_url=http://127.0.0.1:9/v1
gen_kwargs: max_tokens=8
prices: 0.4,1.6
