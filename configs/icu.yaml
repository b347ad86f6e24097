# yaml-language-server: $schema=policy.schema.json
# Hospital stays with vital signs as channels, coded drugs and an outcome.
fields:
  vitals: {from: vitals.csv, channels: [pulse, breaths, oxygen], group_by: [patient, stay], dims: [hours, _], dtype: float32}
  drugs: {from: drugs.csv/drug, group_by: [patient, stay], dims: [doses], optional: true, categories: [none, heparin, insulin, propofol], pad_value: 0}
  outcome: {from: stays.csv/outcome, id_from: [patient, stay], dims: [], categories: [home, ward, died]}

sort_by: hour
axes:
  hours: {length: 48, truncate: keep_start}
