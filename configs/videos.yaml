# yaml-language-server: $schema=policy.schema.json
# Evenly spaced frames of each clip, with a class from its folder.
fields:
  frames: {from: "{action}/{id}.npy", dims: [time], pad_mode: edge}
  action: {placeholder: action, categories: [jump, wave]}

length: 16
truncate: spread
