"""Reads a layer table, as papers and frameworks print them, into a spec."""
