import hashlib

import pytest
from windlass._pbkdf2 import pbkdf2_hmac


@pytest.mark.parametrize("name", ["sha1", "SHA256", "sha512"])
@pytest.mark.parametrize(("iterations", "length"), [(1, None), (50, 1), (50, 64), (3, 130)])
@pytest.mark.parametrize("password", [b"", bytearray(b"pencil"), b"long" * 50])
def test_it_agrees_with_openssl(name, iterations, length, password):
    arguments = (name, password, b"salt\x00", iterations, length)
    assert pbkdf2_hmac(*arguments) == hashlib.pbkdf2_hmac(*arguments)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (("sha1", b"", b"", 0), ValueError),
        (("sha1", b"", b"", 1, 0), ValueError),
        (("unknown", b"", b"", 1), ValueError),
        (("sha1", "text", b"", 1), TypeError),
        (("sha1", b"", 16, 1), TypeError),
    ],
)
def test_it_refuses_what_openssl_does(arguments, error):
    for function in (pbkdf2_hmac, hashlib.pbkdf2_hmac):
        with pytest.raises(error):
            function(*arguments)
