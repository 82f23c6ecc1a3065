"""The steganographic gap: how much more a message tells its receiver than it tells a trusted reader."""
