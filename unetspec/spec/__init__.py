"""YAML to Program."""
