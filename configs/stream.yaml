# yaml-language-server: $schema=policy.schema.json
# Pre-training from a raw stream of token ids, as nanoGPT saves it: every row is full.
fields:
  input_ids: {positions: true}
  labels: {dtype: int32, ignore: -100}   # the same ids; none is predicted across the end of a document

from: train.bin   # these four are the default for both fields
raw: uint16
end_value: 50256  # GPT-2's end of text
dims: [tokens]

length: 256
pack: concat

batch: {size: 16, last: drop}
