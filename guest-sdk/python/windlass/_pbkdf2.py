"""`hashlib.pbkdf2_hmac`, which CPython takes from OpenSSL, and the component has no OpenSSL."""

import hashlib
import hmac


def pbkdf2_hmac(hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None) -> bytes:
    """RFC 8018, section 5.2."""
    size = hashlib.new(hash_name).digest_size
    length = size if dklen is None else dklen
    if iterations < 1:
        raise ValueError("iteration value must be greater than 0.")
    if length < 1:
        raise ValueError("key length must be greater than 0.")
    secret, name, key = bytes(memoryview(password)), hash_name.lower(), b""
    while len(key) < length:
        link, block = bytes(memoryview(salt)) + (len(key) // size + 1).to_bytes(4), 0
        for _ in range(iterations):
            link = hmac.digest(secret, link, name)
            block ^= int.from_bytes(link)
        key += block.to_bytes(size)
    return key[:length]
