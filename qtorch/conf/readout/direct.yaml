# @package model.readout
_target_: qtorch.nn.DirectReadout
