"""What `jace doctor` says of the files that other coding agents keep."""
