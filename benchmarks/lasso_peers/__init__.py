"""Other lasso solvers behind one signature, and the means to hold them to one accuracy."""
