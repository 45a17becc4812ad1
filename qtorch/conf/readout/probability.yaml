# @package model.readout
_target_: qtorch.nn.ProbabilityReadout
wires: null  # All.
