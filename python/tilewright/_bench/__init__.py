"""`tilewright bench`: checks and times workloads, and keeps, shows and compares the results."""
