# yaml-language-server: $schema=policy.schema.json
# A prompt and its completion, between BOS (1) and EOS (2). The completion and the EOS are learnt.
fields:
  input_ids: {concatenate: [1, prompt_ids, completion_ids, 2], dims: [tokens], pad_value: 3}
  labels: {concatenate: [-100, {from: prompt_ids, fill: -100}, completion_ids, 2], dims: [tokens]}

length: 96
shorten: {prompt_ids: {truncate: keep_end, keep_at_least: 32}}
truncate: keep_start   # a completion that is still too long is cut, and gets no EOS
