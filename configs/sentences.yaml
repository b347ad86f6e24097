# yaml-language-server: $schema=policy.schema.json
# Documents as lists of sentences, each a list of token ids.
fields:
  tokens: {dims: [sentences, words], dtype: int32, mask: true}
  stars: {dims: []}

axes:
  sentences: {length: 12, truncate: keep_end}
  words: {length: 24, truncate: keep_start}
