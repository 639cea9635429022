"""The scikit-learn estimators, and the functions that share their keywords."""
