# yaml-language-server: $schema=policy.schema.json
# Action chunks: at every step, the last 2 observations and the next 16 actions.
fields:
  obs: {from: data/obs, dims: [history]}
  action: {from: data/action, dims: [chunk], mask: true}

ends: meta/episode_ends
pad_mode: edge   # hold the first observation and the last action

axes:
  history: {length: 2, truncate: split, overlap: 1, pad_before: 1}
  chunk: {follows: history, offset: 1, length: 16}   # it starts at the later observation
