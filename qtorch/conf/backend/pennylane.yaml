# Any installed PennyLane device, such as backend.name=default.tensor.
_target_: qtorch.backends.PennyLaneBackend
name: ???
shots: null
seed: ${seed}
options: {}
