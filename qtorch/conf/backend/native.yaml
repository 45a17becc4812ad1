# The compiled simulator: exact, or sampled with backend.shots=2000.
_target_: qtorch.backends.NativeBackend
shots: null
noise: null
seed: ${seed}
