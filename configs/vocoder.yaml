# yaml-language-server: $schema=policy.schema.json
# Random crops for a vocoder: some frames of a mel spectrogram, and the samples under them.
fields:
  mel: {from: "mel/{id}.npy", dims: [_, frames], pad_value: -11.5}
  wave: {from: "wave/{id}.npy", dims: [samples]}

axes:
  frames: {length: 32, truncate: random}
  samples: {follows: frames, times: 256, tolerance: 256}   # 256 is the hop, and the last frame may be short

batch: {size: 8, order: shuffle}
