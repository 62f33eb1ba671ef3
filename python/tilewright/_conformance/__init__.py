"""Runs the tests of a Triton checkout on one backend."""
