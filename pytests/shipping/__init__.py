"""Bringing the Python package to users: in a wheel, or by make install."""
