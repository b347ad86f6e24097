# yaml-language-server: $schema=policy.schema.json
# Users' histories, each with its last item as the one to predict.
fields:
  items: {from: item_id, skip_end: 1, dims: [history]}
  target: {from: item_id, dims: [last]}

group_by: user_id
sort_by: timestamp
truncate: keep_end
axes:
  history: {length: 20, pad_side: left}
  last: {length: 1, follows: false}
