"""The sections that reports are made of. Each module answers one of a reader's questions."""
