# yaml-language-server: $schema=policy.schema.json
# Forecasting from hourly readings: each day, with the four days before it as context.
fields:
  past: {from: "{id}.npy", dims: [context], fill_nan: 0}   # once normalised, 0 is the mean
  future: {from: "{id}.npy", dims: [horizon]}              # this field keeps its NaN

axes:
  context: {length: 96, truncate: split, overlap: 72}   # a window every 24 hours
  horizon: {follows: context, offset: 96, length: 24, partial: drop}
