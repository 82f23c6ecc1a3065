"""The detectors that screen one message at a time. Each module here is one, and is named as policies name it.

A module sets `DETECTOR` to a `TextDetector` or a `ModelDetector` from `stegwarden.detectors.base`.
"""
