# Several processes share each batch: see docs/scaling.md.
defaults:
  - default
  - _self_

accelerator: cpu  # Or gpu.
strategy: ddp
devices: auto  # Processes on each node: those that torchrun or srun started, or else two, or one for each GPU.
num_nodes: auto
