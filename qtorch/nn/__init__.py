"""Quantum layers, the networks built from them, and their classical twins."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qtorch.nn.ablation import LinearMap, ablate
    from qtorch.nn.ansatz import MPS, TTN, Ansatz, Brickwork, PairwiseAnsatz, StronglyEntangling
    from qtorch.nn.baselines import CNN, DNN
    from qtorch.nn.blocks import ClassicalBlock, QuantumBlock, parallel_circuits
    from qtorch.nn.cloud_networks import QCGNN, DeepSets, ParticleVQC
    from qtorch.nn.detectors import QAE, Autoencoder, OneClassQSVM
    from qtorch.nn.embedding import AmplitudeEmbedding, AngleEmbedding, Embedding, EntanglingEmbedding
    from qtorch.nn.generators import DenseGenerator, QuantumGenerator, StyleGenerator
    from qtorch.nn.graph import Graph, SegmentGNN
    from qtorch.nn.kernel import QSVM
    from qtorch.nn.layer import QuantumLayer
    from qtorch.nn.preprocessing import Preprocessing
    from qtorch.nn.published_circuits import CZMPS, CZTTN, Circuit10, Circuit19, SixWireTree
    from qtorch.nn.published_clouds import OneParticleOneQubit, PublishedQCGNN
    from qtorch.nn.published_detectors import ParticleQAE, PublishedOneClassQSVM, PublishedQAE
    from qtorch.nn.published_trackers import EdgeTTN, HepTrkX, HybridBlock, HybridGNN, PolarHepTrkX, TanhBlock
    from qtorch.nn.qcnn import QCNN, ConvolutionPooling
    from qtorch.nn.readout import DirectReadout, ExpectationReadout, ProbabilityReadout, Readout
    from qtorch.nn.regression import QPDF, VQR, DNNRegressor, TargetUnits
    from qtorch.nn.vqc import VQC

__all__ = [
    "CNN",
    "CZMPS",
    "CZTTN",
    "DNN",
    "MPS",
    "QAE",
    "QCGNN",
    "QCNN",
    "QPDF",
    "QSVM",
    "TTN",
    "VQC",
    "VQR",
    "AmplitudeEmbedding",
    "AngleEmbedding",
    "Ansatz",
    "Autoencoder",
    "Brickwork",
    "Circuit10",
    "Circuit19",
    "ClassicalBlock",
    "ConvolutionPooling",
    "DNNRegressor",
    "DeepSets",
    "DenseGenerator",
    "DirectReadout",
    "EdgeTTN",
    "Embedding",
    "EntanglingEmbedding",
    "ExpectationReadout",
    "Graph",
    "HepTrkX",
    "HybridBlock",
    "HybridGNN",
    "LinearMap",
    "OneClassQSVM",
    "OneParticleOneQubit",
    "PairwiseAnsatz",
    "ParticleQAE",
    "ParticleVQC",
    "PolarHepTrkX",
    "Preprocessing",
    "ProbabilityReadout",
    "PublishedOneClassQSVM",
    "PublishedQAE",
    "PublishedQCGNN",
    "QuantumBlock",
    "QuantumGenerator",
    "QuantumLayer",
    "Readout",
    "SegmentGNN",
    "SixWireTree",
    "StronglyEntangling",
    "StyleGenerator",
    "TanhBlock",
    "TargetUnits",
    "ablate",
    "parallel_circuits",
]
_MODULES = (
    "layer",
    "ablation",
    "ansatz",
    "embedding",
    "blocks",
    "graph",
    "preprocessing",
    "readout",
    "vqc",
    "qcnn",
    "baselines",
    "kernel",
    "published_circuits",
    "published_trackers",
    "cloud_networks",
    "published_clouds",
    "detectors",
    "published_detectors",
    "regression",
    "generators",
)


def __getattr__(name: str) -> Any:
    """Import on first use, because PennyLane takes a second to load and brings matplotlib with it."""
    if name in __all__:
        for module in (import_module(f"{__name__}.{each}") for each in _MODULES):
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
