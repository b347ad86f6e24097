# yaml-language-server: $schema=policy.schema.json
# Two sentences and a class, as BERT takes them: CLS (1), the first, SEP (2), the second, SEP.
fields:
  input_ids: {concatenate: [1, premise_ids, 2, hypothesis_ids, 2], dims: [tokens], pad_value: 3}
  token_type_ids:
    concatenate: [0, {from: premise_ids, fill: 0}, 0, {from: hypothesis_ids, fill: 1}, 1]
    dims: [tokens]
  labels: {from: label, dims: []}

length: 48
shorten: {premise_ids: keep_start, hypothesis_ids: keep_start}
