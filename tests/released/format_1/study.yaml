format: 1
tasks: [textclf_demo]
shots: [2]
limit: 10
calibration: [none, contextual]
output: runs
model: dummy
models:
  - model_args: {model: plain, max_length: 99, flavour: mint}
  - name: Chat
    model_args: model=chatty
    apply_chat_template: true
    system_instruction: Be brief.
  - model_args: pretrained=checkpoint
