defaults:
  - _self_
  - data: trackml
  - system: null  # In place of data, for the ground-state solvers.
  - backend: native
  - optimizer: adam
  - trainer: default
  - logger: csv
  - model: qgnn  # After the others, so that a model can choose its own data.
  - experiment: null
  - override hydra/job_logging: stdout

config_version: 2  # Tells a saved config from one of 0.2.0, whose classes had other defaults.
seed: 0  # Of the initial weights, the order of examples, dropout and shots.
ablation: null  # The circuits become frozen, separable (no entangling gates) or linear.
resume: null  # The folder of a stopped run, which continues with its own settings.
trust: false  # Lets a resumed run's config name code from outside qtorch.
threads: null  # In each process. Null shares the cores between processes and parallel jobs.

# The figures of the report. Text between dollar signs is mathematics.
report:
  style: ROOT  # mplhep's. Or ALICE, ATLAS, CMS, DUNE or LHCb2.
  experiment: null  # In bold above each figure, such as CMS.
  status: null  # In italics after it, such as Simulation.
  conditions: null  # On the right, such as 13 TeV.
  # Text in place of a feature, a class, a curve or an axis label: {mbb: '$m_{bb}$ (GeV)'}. A key such as
  # Jet_pt[0] needs a config file.
  labels: null
  pdf: true  # Also save each figure in the folder figures.

# Each model sets its own. They are the defaults of Adam's optimizer.lr and of a null trainer.max_steps.
tuned: {lr: 0.01, steps: 1000}

hydra:
  run:
    dir: runs/${hydra.runtime.choices.model}/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: runs/sweep/${now:%Y-%m-%d_%H-%M-%S_%f}
  # Hydra writes nothing itself, since it would do so before we know that the folder is free.
  output_subdir: null
  help:
    app_name: qtorch train
