# yaml-language-server: $schema=policy.schema.json
# Speech recognition: the features of each utterance, and the token ids of its transcript.
fields:
  input_features: {dims: [frames, _]}   # (T, 80)
  labels: {dims: [text]}                # padded with -100

axes:
  frames: {length: 160, truncate: drop}
  text: {multiple_of: 8}

batch: {size: 8, order: shuffle}
