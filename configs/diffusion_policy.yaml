# yaml-language-server: $schema=policy.schema.json
# The training windows of diffusion_policy: one at every step, overhanging the episode at both ends.
fields:
  obs: {from: data/obs}
  action: {from: data/action}

ends: meta/episode_ends
dims: [steps]
pad_mode: edge

length: 16             # horizon
truncate: split
overlap: 15            # horizon - 1
pad_before: 1          # n_obs_steps - 1
pad_after: 7           # n_action_steps - 1
drop_shorter_than: 8   # horizon - pad_before - pad_after
