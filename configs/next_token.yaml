# yaml-language-server: $schema=policy.schema.json
# Pre-training with a loop of your own: row[:-1] is the input, and row[1:] the target.
fields:
  tokens: {from: train.bin, raw: uint16, end_value: 50256, dims: [time], segments: false}

length: 257   # the model's context, and one more
pack: concat
overlap: 1    # a row begins with the last token of the one before it

batch: {order: source}
