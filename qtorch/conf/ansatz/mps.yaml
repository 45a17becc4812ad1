# @package model.ansatz
_target_: qtorch.nn.MPS
