"""Training reward models on preference pairs (the paper's section 5.19)."""
