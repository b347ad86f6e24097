# yaml-language-server: $schema=policy.schema.json
# Conversations, of which only the assistant's turns are learnt.
fields:
  input_ids: {dims: [tokens], pad_value: 3}   # your tokenizer's pad token
  labels: {from: input_ids, dims: [tokens], where: assistant_masks}

length: 128
truncate: keep_start
if_no_target: drop   # drop a chat that is cut before the assistant's first word
