"""A posterior's summaries and predictions, by quadrature or from draws."""
