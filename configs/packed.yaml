# yaml-language-server: $schema=policy.schema.json
# Token ids for pre-training: several documents a row, with almost no padding.
fields:
  input_ids: {dims: [tokens], positions: true}
  labels: {from: input_ids, dims: [tokens], ignore: -100}

length: 256
truncate: split   # a longer document goes on in another row
pack: true

batch: {size: 16}
