"""The public/private boundary: what must not be published, and where to look for it."""
