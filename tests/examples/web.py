from contextlib import closing
from http.client import HTTPConnection


def ask(port, path="/", body=None, headers=None):
    """The status and the body, or None if nothing listens yet."""
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request("POST" if body else "GET", path, body, headers or {})
        except ConnectionRefusedError:
            return None
        response = connection.getresponse()
        return response.status, response.read()
