# The name by which a classifier's config may choose the default trainer.
defaults:
  - default
