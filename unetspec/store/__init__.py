"""The MODEL folder."""
