# yaml-language-server: $schema=policy.schema.json
# Molecules: an HDF5 group for each, with every per-atom field on one axis.
fields:
  elements: {from: "{id}/elements", dims: [atoms], mask: true}
  coords: {from: "{id}/coords", dims: [atoms, _]}
  distances: {from: "{id}/distances", dims: [atoms, atoms], pad_value: inf}
  energy: {from: "{id}/energy", dims: []}   # a label, which is not padded

axes:
  atoms: {buckets: 2, multiple_of: 8}

batch: {size: 16, order: shuffle}
output: {format: hdf5}
