"""Let autograd and JAX differentiate a plan, which is a torch function."""
