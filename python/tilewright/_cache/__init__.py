"""Entries of Triton's cache on disk: their checksums, and a survey of a whole folder."""
