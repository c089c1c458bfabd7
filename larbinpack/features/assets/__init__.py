"""What pages need in order to be shown."""
