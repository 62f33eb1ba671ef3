"""The differential fuzzer: docs/fuzzing.md."""
