"""Operations that need more than a snapshot: a file, a process or a local setting."""
