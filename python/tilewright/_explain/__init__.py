"""What the native backend makes of a kernel: as plain data, in the terminal and as a web page."""
