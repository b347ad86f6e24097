# yaml-language-server: $schema=policy.schema.json
# The last events of each patient, from a long table in any order, with an outcome from another table.
fields:
  heart_rate: {from: "events-*.csv/heart_rate", group_by: patient_id, dims: [events], mask: true}
  code: {from: "events-*.csv/code", group_by: patient_id, dims: [events]}
  died: {from: outcomes.csv/died, id_from: patient_id, dims: []}

across_shards: true   # a patient's events may lie in any of the shards
sort_by: time
length: 48
truncate: keep_end
