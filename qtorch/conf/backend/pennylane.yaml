# Any installed PennyLane device, such as backend.name=default.tensor.
_target_: qtorch.backends.PennyLaneBackend
name: ???
shots: null  # Null is exact.
seed: ${seed}
options: {}  # Further arguments of qml.device.
