defaults:
  - _self_
  - data: trackml
  - backend: native
  - optimizer: adam
  - trainer: default
  - model: qgnn  # After the others, so that a model can choose its own data.
  - override hydra/job_logging: stdout

seed: 0

hydra:
  run:
    dir: runs/${hydra:runtime.choices.model}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: runs/sweep/${now:%Y-%m-%d_%H-%M-%S_%f}
  # Hydra writes nothing itself, since it would do so before we know that the folder is free.
  output_subdir: null
  help:
    app_name: qtorch train
