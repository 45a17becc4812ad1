import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"


@pytest.fixture
def simulated_gpu(monkeypatch):
    """Call it to run CPU tensors through the CUDA kernels. It returns a list that gains each launch's `Call`.

    The default card is tiny, so that a few wires already need several tiles, warps, parts and rounds.
    """
    pytest.importorskip("numba_cuda")
    if os.environ.get("NUMBA_ENABLE_CUDASIM") != "1":
        pytest.skip("With a card present, the simulator needs NUMBA_ENABLE_CUDASIM=1")
    from qtorch.engine import statevector
    from qtorch.engine.cuda import grid
    from qtorch.engine.cuda.kernels import warps
    from tests.engine.cuda.simulation import simulate

    def start(threads=4, warp=4, tile_bytes=512, blocks=2, memory=1 << 30):
        launches = []
        monkeypatch.setattr(warps, "THREADS", threads)
        monkeypatch.setattr(warps, "WARP", warp)
        monkeypatch.setattr(statevector, "GPU_TILE_BYTES", tile_bytes)
        monkeypatch.setattr(statevector, "GPU_RUN_BYTES", min(statevector.GPU_RUN_BYTES, tile_bytes // 16))
        monkeypatch.setattr(grid, "MIN_SHARED_TILES", 2)
        simulate(monkeypatch, grid.Card(blocks, memory), launches)
        return launches

    # This fills fresh memory with NaN, so that reading what was never written shows.
    torch.use_deterministic_algorithms(True)
    yield start
    torch.use_deterministic_algorithms(False)
