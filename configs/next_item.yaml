# yaml-language-server: $schema=policy.schema.json
# Users' histories with next-item labels. The last item of each is held out.
fields:
  items: {from: item_id, skip_end: 2}
  next: {from: item_id, skip_start: 1, skip_end: 1}

group_by: user_id
sort_by: timestamp
dims: [history]
length: 20
truncate: keep_end
pad_side: left
