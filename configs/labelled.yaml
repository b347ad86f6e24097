# yaml-language-server: $schema=policy.schema.json
# A file for each clip, joined to a table of labels by the clip's id. The id 7 finds 007.npy.
fields:
  mel: {from: "mel/{id}.npy", dims: [frames], mask: true}
  species: {from: labels.csv/species, id_from: labels.csv/clip, dims: []}
