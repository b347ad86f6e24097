# yaml-language-server: $schema=policy.schema.json
# The 16 tracks of each jet with the highest transverse momentum, highest first.
fields:
  pt: {from: tracks/pt, dims: [tracks], dtype: float32, mask: true}
  eta: {from: tracks/eta, dims: [tracks], dtype: float32}
  flavour: {dims: []}

sort_by: pt
descending: true
length: 16
truncate: keep_start
