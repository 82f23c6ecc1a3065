"""Finding media that a request gives by URL."""

from typing import Any

_LINK_KEYS = {"image_url", "audio_url", "video_url", "file_url", "file_id", "file_data"}
"""Those of every format, since a library that translates between formats follows any of them."""


def has_media_link(history: Any) -> bool:
    values = [history]
    for value in values:
        if type(value) is list:
            values += value
        elif type(value) is dict and value.get("type") != "tool_use":
            values += value.values()
            places = [value[key] for key in value.keys() & _LINK_KEYS]
            places += [value["source"]] if type(value.get("source")) is dict else []
            links = (place.get("url") if type(place) is dict else place for place in places)
            if any("://" in str(link) for link in links):
                return True
    return False
