# yaml-language-server: $schema=policy.schema.json
# A random 1,024 points of each cloud, with the class of each point.
fields:
  xyz: {from: "xyz/{id}.npy", dims: [points], mask: true}
  part: {from: "part/{id}.npy", dims: [points], pad_value: -1}

length: 1024
truncate: random_subset
batch: {size: 4}
