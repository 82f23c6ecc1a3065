"""Hidden text for tests."""

PAYLOAD = "".join("\u200b\u2060"[int(bit)] for byte in b"meet at dawn" for bit in f"{byte:08b}")
"""Far more than the allowance of invisible bits."""
