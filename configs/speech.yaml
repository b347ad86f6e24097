# yaml-language-server: $schema=policy.schema.json
# Text-to-speech features: a folder for each field, and a file for each utterance.
fields:
  mel: {from: "mel/{id}.npy", dims: [_, frames], pad_value: -11.5, mask: true}   # (80, T); -11.5 is silence
  pitch: {from: "pitch/{id}.npy", dims: [frames]}
  phones: {from: "phones/{id}.npy", dims: [text], dtype: int16}

axes:
  frames: {buckets: 3, tolerance: 1}   # extractors often differ by a frame
  text: {length: bucket, multiple_of: 8}   # the longest transcript in each bucket

batch: {max_elements: 4000, order: shuffle}   # frames in a batch, so short utterances come in larger ones
