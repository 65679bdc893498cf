"""Short, stable names for values."""

import hashlib

import msgspec


def digest(*parts: object) -> str:
    """128 bits in hex. Parts are anything JSON holds, or records; key order does not matter."""
    return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]
