# yaml-language-server: $schema=policy.schema.json
# robomimic's demonstrations, each as one row.
fields:
  position: {from: "data/{id}/obs/robot0_eef_pos", mask: true}
  actions: {from: "data/{id}/actions"}

dims: [steps]
dtype: float32
ids: mask/train
