"""Skills: graphs of blocks. Their shape, file format, checks and runner, with no I/O of their own."""
