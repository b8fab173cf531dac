"""Runs generated source: training, prediction, scoring and verification."""
