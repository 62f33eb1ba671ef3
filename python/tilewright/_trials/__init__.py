"""Launches on copies of the user's data: `TILEWRIGHT=auto`, plans chosen by measurement, and verifying."""
