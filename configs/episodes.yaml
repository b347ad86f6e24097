# yaml-language-server: $schema=policy.schema.json
# Robot episodes from a replay buffer, as overlapping windows that never cross an episode's end.
fields:
  obs: {from: data/obs, mask: true}
  action: {from: data/action}

ends: meta/episode_ends   # these three are the default for both fields
dims: [steps]
pad_mode: edge            # hold the last state

length: 64
truncate: split
overlap: 16

output: {format: zarr}
