# Several processes share each batch: see docs/scaling.md.
defaults:
  - default
  - _self_

accelerator: cpu  # Or gpu.
strategy: ddp  # Or ddp_find_unused_parameters_true, if some weights take no part in the loss.
devices: auto  # Processes on each node: those that torchrun or srun started, or else two, or one for each GPU.
num_nodes: auto
