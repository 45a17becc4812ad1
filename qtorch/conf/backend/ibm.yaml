# An IBM quantum computer. Its time costs money: see docs/ibm.md. Credentials and plans never go in a config.
_target_: qtorch.backends.IBMBackend
name: null  # The least busy device, or one such as ibm_fez.
fake: false  # Whether the device is only simulated.
shots: 1024  # For each circuit and measurement basis.
seed: ${seed}
layout: null  # The device's qubit for each wire. Without it, the transpiler chooses.
optimization_level: 2  # The transpiler's effort, from 0 to 3.
resilience_level: 0  # 1 mitigates readout errors, and 2 also extrapolates to zero noise.
# Or batch, which groups a pass's jobs. A session needs a paid plan, and bills the time between jobs too.
mode: job
session_seconds: 600  # The longest that a session may last.
budget: 500000  # The most executions (circuits times shots) that one command may submit.
max_seconds: 180  # The most device time, which is what IBM bills. A run that needs more is refused at its start.
reuse_jobs: true  # A rerun collects the jobs that it has already paid for.
