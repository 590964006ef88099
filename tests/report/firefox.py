"""Drives the system's Firefox through its Marionette protocol.

Playwright needs its own patched Firefox, and Mozilla's client does not import on Python 3.13.
"""

import json
import socket
import subprocess
import time
from contextlib import contextmanager

from support import require


@contextmanager
def firefox(profile):
    """Yields a function that sends a WebDriver command and returns its value."""
    profile.mkdir()
    (profile / "user.js").write_text('user_pref("marionette.port", 0);\n')
    command = [require("firefox-esr"), "--headless", "--marionette", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env={"HOME": profile}) as process:
        try:
            port = profile / "MarionetteActivePort"
            while process.poll() is None and not (port.exists() and port.read_text()):
                time.sleep(0.1)
            address = "127.0.0.1", int(port.read_text())
            with socket.create_connection(address, 120) as link, link.makefile("rb") as stream:

                def receive():
                    length = b"".join(iter(lambda: stream.read(1) or b":", b":"))
                    return json.loads(stream.read(int(length)))

                def send(name, **parameters):
                    message = json.dumps([0, 0, f"WebDriver:{name}", parameters])
                    link.sendall(f"{len(message)}:{message}".encode())
                    _, _, error, result = receive()
                    assert not error
                    return result.get("value")

                receive()
                send("NewSession")
                yield send
        finally:
            process.terminate()
