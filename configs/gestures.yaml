# yaml-language-server: $schema=policy.schema.json
# Recordings in a folder for each class, with their columns as one field.
fields:
  imu: {from: "{gesture}/{id}.csv", channels: [ax, ay, az], dims: [time, _], dtype: float32, mask: true}
  gesture: {placeholder: gesture, categories: [circle, swipe, tap]}
