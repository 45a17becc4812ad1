# @package model.embedding
_target_: qtorch.nn.AngleEmbedding
axis: "Y"
features_per_wire: 4  # At most. Wider inputs are reduced.
