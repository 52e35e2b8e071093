"""The state branch: snapshots, the codec, the cache and transactions."""
