task: textclf_20ng_fine
class: !function textclf_tasks.harness.task.ClassificationTask
title: 20NG-15
about: "The 15 newsgroups under the 4 classes of 20NG (Lang 1995)."
dataset: 20ng_fine
metric: macro_f1
labels:
  comp.graphics: graphics
  comp.os.ms-windows.misc: Windows
  comp.sys.ibm.pc.hardware: PC hardware
  comp.sys.mac.hardware: Macintosh
  comp.windows.x: X11
  talk.politics.guns: guns
  talk.politics.mideast: the Middle East
  talk.politics.misc: politics
  rec.autos: cars
  rec.motorcycles: motorcycles
  rec.sport.baseball: baseball
  rec.sport.hockey: hockey
  alt.atheism: atheism
  soc.religion.christian: Christianity
  talk.religion.misc: religion
tree:
  comp:
    - comp.graphics
    - comp.os.ms-windows.misc
    - comp.sys.ibm.pc.hardware
    - comp.sys.mac.hardware
    - comp.windows.x
  politics:
    - talk.politics.guns
    - talk.politics.mideast
    - talk.politics.misc
  rec:
    - rec.autos
    - rec.motorcycles
    - rec.sport.baseball
    - rec.sport.hockey
  religion:
    - alt.atheism
    - soc.religion.christian
    - talk.religion.misc
items_per_shot_set: 20
max_words: 70
max_chars: 350
generate: "Answer with one of these labels and nothing else: {labels}."
question: What is the topic of this post?
default_template: cloze
templates:  # Without its quotation marks a post has no end, and the cue reads as one more header.
  minimal:
    prompt: "Post: \"{text}\"\nTopic of this post:"
    probe: "Topic of this post:"
  instruction:
    instruction: "Classify the topic of each text as one of: {labels}."
    prompt: "Text: \"{text}\"\nTopic of this text:"
    probe: "Topic of this text:"
  question:
    prompt: "Text: \"{text}\"\nQuestion: What is the topic of this text?\nAnswer:"
    probe: "Question: What is the topic of this text?\nAnswer:"
  cloze:
    prompt: "Text: \"{text}\"\nQuestion: What is the topic of this text?\nAnswer: It is about"
    probe: "Question: What is the topic of this text?\nAnswer: It is about"
metadata:
  version: 2
