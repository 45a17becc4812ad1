# @package model.embedding
_target_: qtorch.nn.AmplitudeEmbedding
offset: 8.0  # A constant amplitude that keeps the length and sign of the input. Null leaves it out.
