"""Prints a protected URL, with a token from the broker: python3 fetch.py URL"""

import sys
import urllib.error
import urllib.request

import broker


def fetch(url: str, rejected: str | None = None) -> bytes:
    token = broker.call("POST", "/v1/token", {"target": url, "rejected": rejected})["access_token"]
    request = urllib.request.Request(url)
    # A redirect may lead to another server, which must not get the token.
    request.add_unredirected_header("Authorization", f"Bearer {token}")
    try:
        with urllib.request.urlopen(request, timeout=30) as answer:
            return bytes(answer.read())
    except urllib.error.HTTPError as error:
        if error.code != 401 or rejected:
            raise
        return fetch(url, rejected=token)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        sys.stdout.buffer.write(fetch(sys.argv[1]))
    except (broker.BrokerError, OSError) as error:
        sys.exit(str(error))
