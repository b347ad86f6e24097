# yaml-language-server: $schema=policy.schema.json
# Molecules with several geometries each, as a row for each geometry.
fields:
  elements: {from: "{id}/elements", dims: [atoms], mask: true}
  coords: {from: "{id}/coords", dims: [conformers, atoms, _]}
  energies: {from: "{id}/energies", dims: [conformers]}

axes:
  conformers: {length: 1, truncate: split}
