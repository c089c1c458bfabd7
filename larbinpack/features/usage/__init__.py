"""What a site allows its pages to be used for: the field ``usage``, and the argument ``purpose``."""
