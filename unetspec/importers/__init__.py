"""Turns tables and trained networks into specs, and weights into our layout."""
