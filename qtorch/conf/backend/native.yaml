# The compiled simulator: exact, or sampled with backend.shots=2000.
_target_: qtorch.backends.NativeBackend
shots: null  # For each row and measurement basis. Null is exact.
noise: null  # Error rates, as backend=noisy and backend=calibrated set them.
seed: ${seed}
