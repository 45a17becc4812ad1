# @package model.ansatz
_target_: qtorch.nn.TTN
