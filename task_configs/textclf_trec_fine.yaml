task: textclf_trec_fine
class: !function textclf_tasks.harness.task.ClassificationTask
title: TREC-50
about: "TREC's 50 fine answer types under the 6 coarse ones (Li and Roth 2002)."
dataset: trec_fine
metric: acc
labels:
  ABBR:abb: abbreviation
  ABBR:exp: expansion
  DESC:def: definition
  DESC:desc: description
  DESC:manner: manner
  DESC:reason: reason
  ENTY:animal: animal
  ENTY:body: body part
  ENTY:color: color
  ENTY:cremat: creative work
  ENTY:currency: currency
  ENTY:dismed: disease
  ENTY:event: event
  ENTY:food: food
  ENTY:instru: instrument
  ENTY:lang: language
  ENTY:letter: letter
  ENTY:other: thing
  ENTY:plant: plant
  ENTY:product: product
  ENTY:religion: religion
  ENTY:sport: sport
  ENTY:substance: substance
  ENTY:symbol: symbol
  ENTY:techmeth: technique
  ENTY:termeq: term
  ENTY:veh: vehicle
  ENTY:word: word
  HUM:desc: biography
  HUM:gr: organization
  HUM:ind: person
  HUM:title: occupation
  LOC:city: city
  LOC:country: country
  LOC:mount: mountain
  LOC:other: place
  LOC:state: state
  NUM:code: code
  NUM:count: count
  NUM:date: date
  NUM:dist: distance
  NUM:money: price
  NUM:ord: rank
  NUM:other: number
  NUM:perc: percentage
  NUM:period: duration
  NUM:speed: speed
  NUM:temp: temperature
  NUM:volsize: size
  NUM:weight: weight
tree:
  ABBR:
    - ABBR:abb
    - ABBR:exp
  DESC:
    - DESC:def
    - DESC:desc
    - DESC:manner
    - DESC:reason
  ENTY:
    - ENTY:animal
    - ENTY:body
    - ENTY:color
    - ENTY:cremat
    - ENTY:currency
    - ENTY:dismed
    - ENTY:event
    - ENTY:food
    - ENTY:instru
    - ENTY:lang
    - ENTY:letter
    - ENTY:other
    - ENTY:plant
    - ENTY:product
    - ENTY:religion
    - ENTY:sport
    - ENTY:substance
    - ENTY:symbol
    - ENTY:techmeth
    - ENTY:termeq
    - ENTY:veh
    - ENTY:word
  HUM:
    - HUM:desc
    - HUM:gr
    - HUM:ind
    - HUM:title
  LOC:
    - LOC:city
    - LOC:country
    - LOC:mount
    - LOC:other
    - LOC:state
  NUM:
    - NUM:code
    - NUM:count
    - NUM:date
    - NUM:dist
    - NUM:money
    - NUM:ord
    - NUM:other
    - NUM:perc
    - NUM:period
    - NUM:speed
    - NUM:temp
    - NUM:volsize
    - NUM:weight
items_per_shot_set: 20
max_words: 70
max_chars: 350
generate: "Answer with one of these labels and nothing else: {labels}."
question: What type of answer does this question ask for?
default_template: minimal
templates:
  minimal:
    prompt: "Question: {text}\nAnswer type:"
  instruction:
    instruction: "Classify each question by the type of its answer: {labels}."
    prompt: "Question: {text}\nAnswer type:"
  question:
    prompt: "{text}\nQuestion: What kind of answer does this ask for?\nAnswer:"
  cloze:
    prompt: "{text}\nThe answer to this question is the"
metadata:
  version: 1
  label_end: false  # "country" starts with "count", but tokenizers give each its own token.
