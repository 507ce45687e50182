"""Classifiers and regressors built from the layers."""
