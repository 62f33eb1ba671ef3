"""Evidence of what ran: the launch log's reader, the manifest, and what `tilewright record` makes of them."""
