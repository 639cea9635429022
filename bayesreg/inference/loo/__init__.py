"""Leave-one-out cross-validation from one fit."""
