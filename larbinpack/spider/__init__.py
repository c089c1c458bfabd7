"""The larbin spider: seeds in, pages out."""
