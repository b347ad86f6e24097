# yaml-language-server: $schema=policy.schema.json
# A prompt with a better and a worse answer, each ending in EOS (2), for DPO or a reward model.
fields:
  chosen_input_ids: {concatenate: [prompt_ids, chosen_ids, 2], dims: [chosen], pad_value: 3}
  chosen_labels: {concatenate: [{from: prompt_ids, fill: -100}, chosen_ids, 2], dims: [chosen]}
  rejected_input_ids: {concatenate: [prompt_ids, rejected_ids, 2], dims: [rejected], pad_value: 3}
  rejected_labels: {concatenate: [{from: prompt_ids, fill: -100}, rejected_ids, 2], dims: [rejected]}

length: 96   # of both axes, so the two halves can go through the model as one batch
shorten: {prompt_ids: {truncate: keep_end, keep_at_least: 32}}
truncate: drop   # drop a pair that is still too long
