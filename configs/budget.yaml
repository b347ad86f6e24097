# yaml-language-server: $schema=policy.schema.json
# Speech recognition with a budget of frames: each batch is as wide as its longest utterance.
fields:
  mel: {from: "mel/{id}.npy", dims: [_, frames], pad_value: -11.5}
  phones: {from: "phones/{id}.npy", dims: [text]}

length: batch   # of both axes

batch:
  max_elements: 4000   # frames, padding included
  size: 24             # and no more rows than this
  order: ascending     # so that the rows of a batch are about equally long
  by: frames
