"""Writing a trained model as an ONNX file, once onnxruntime has shown that the two agree."""

import json
import logging
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from qtorch.files import atomic_write
from qtorch.nn.onnx import to_onnx
from qtorch.runs.checkpoint import Trained
from qtorch.tasks.task import Export

log = logging.getLogger(__name__)

TOLERANCE = 1e-4


def require_writable(output: Path, overwrite: bool) -> None:
    """Raise a ValueError if `output` is no name for an ONNX file, or if writing it would lose something."""
    if output.suffix.lower() != ".onnx" or output.is_dir():
        raise ValueError(f"The output must be a file whose name ends in .onnx, and {output} is not.")
    if output.exists() and not overwrite:
        raise ValueError(
            f"{output} exists, so it is kept. Name a new file, or add --overwrite (overwrite=True in Python)."
        )


def write_onnx(trained: Trained, output: Path, overwrite: bool) -> None:
    """Write what the task exports to `output`, whole and checked or not at all."""
    task, model, data = trained
    export = task.export(model, data)
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise ImportError('Exporting needs the onnx extra. In a checkout of qtorch: pip install ".[onnx]"')
    proto = to_onnx(export.function, model, export.examples, export.output)
    proto.producer_name, proto.producer_version = "qtorch", version("qtorch-hep")
    for key, value in export.metadata.items():
        proto.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False))
    content = proto.SerializeToString()
    verdict = _checked(content, export)

    require_writable(output, overwrite)
    output.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(output) as temporary:
        temporary.write_bytes(content)
    log.info("Wrote %s, with %d operators in %.0f kB", output, len(proto.graph.node), len(content) / 1000)
    for name, example in export.examples.items():
        log.info("Input %s: %s", name, " × ".join(["rows", *map(str, example.shape[1:])]))
    for line in (*export.notes, verdict):
        log.info("%s", line)


def _checked(content: bytes, export: Export) -> str:
    """A line on how the ONNX model compares with the function. Raises a ValueError if they differ."""
    if not find_spec("onnxruntime"):
        return "The file was NOT checked against the model, since onnxruntime is not installed."
    import onnxruntime

    with torch.no_grad():
        expected = export.function(*export.examples.values()).numpy()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    worst = 0.0
    for rows in (1, 2, len(expected)):
        (found,) = session.run(None, {name: each[:rows].numpy() for name, each in export.examples.items()})
        wanted = expected[:rows]
        differs = ~np.isclose(found, wanted, rtol=0, atol=0, equal_nan=True)
        errors = np.abs(found[differs] - wanted[differs]) / np.maximum(1, np.abs(wanted[differs]))
        if not (worst := float(np.max(errors, initial=worst))) <= TOLERANCE:
            raise ValueError(
                f"In onnxruntime the exported model differs from the trained one by {worst:.2g} on {rows} "
                "row(s), so no file was written. Does the model draw random numbers, or mix a batch's rows?"
            )
    return f"In onnxruntime it agrees with the model to {worst:.1g}, on {len(expected)} made-up rows."
