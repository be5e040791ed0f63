"""Give each learner a random password of their own: python roster.py NAME [NAME ...]

The passwords are printed once. Only salted hashes are kept, in roster.json in the current folder.
Naming someone again gives them a new password.
"""

import hashlib
import hmac
import json
import re
import secrets
import sys
from pathlib import Path

FILE = Path("roster.json")


def _digest(password: str, salt: str) -> str:
    return hashlib.scrypt(password.encode(), salt=salt.encode(), n=2**14, r=8, p=1).hex()


def _read() -> dict[str, list[str]]:
    return json.loads(FILE.read_text()) if FILE.exists() else {}


def enrol(names: list[str]) -> dict[str, str]:
    if bad := [name for name in names if not re.fullmatch(r"[a-z][a-z0-9-]{0,19}", name)]:
        raise ValueError(f"{bad[0]!r} cannot be a name: use up to 20 small letters, digits and hyphens")
    roster, passwords = _read(), {name: secrets.token_urlsafe(12) for name in names}
    for name, password in passwords.items():
        salt = secrets.token_hex(16)
        roster[name] = [salt, _digest(password, salt)]
    draft = FILE.with_suffix(".draft")
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(roster, indent=1))
    draft.replace(FILE)
    return passwords


def accepts(name: str, password: str) -> bool:
    salt, expected = _read().get(name, ["", ""])
    return hmac.compare_digest(_digest(password, salt), expected)


if __name__ == "__main__":
    try:
        print(*(f"{name}\t{word}" for name, word in enrol(sys.argv[1:]).items()), sep="\n", end="")
    except ValueError as error:
        sys.exit(str(error))
    print("" if sys.argv[1:] else __doc__)
