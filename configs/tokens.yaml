# yaml-language-server: $schema=policy.schema.json
# Token ids with labels, for fine-tuning: an example a row.
fields:
  input_ids: {dims: [tokens], mask: true}
  labels: {dims: [tokens], ignore: -100}   # -100 marks no target, and pads the labels

length: 192
truncate: keep_start
protect_end: 1   # a cut example keeps its EOS token
max_loss: "2%"   # stop if the data no longer suits this length

batch: {size: 32, order: shuffle}
