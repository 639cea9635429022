"""What a penalty does to a fit: shrinkage by direction, bias and variance, and stability."""
