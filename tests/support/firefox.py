"""A headless Firefox, driven by its own Marionette protocol, since Playwright needs a patched build."""

import base64
import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager

PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
}


class Firefox:
    """Opens pages from files in `folder`."""

    def __init__(self, stream, folder):
        self._stream, self._folder = stream, folder
        self._receive()
        self._call("NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def _call(self, command, **arguments):
        message = json.dumps([0, 1, f"WebDriver:{command}", arguments]).encode()
        self._stream.write(b"%d:%b" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert error is None, error
        return result.get("value")

    def _file(self, name, html):
        (self._folder / name).write_text(html, encoding="utf-8")
        return (self._folder / name).as_uri()

    def evaluate(self, html, width, media, function):
        """What a function of JavaScript gives on the page."""
        if media == "print":
            # Firefox cannot be told to lay a window out as paper.
            html = html.replace("@media screen", "@media none").replace(
                "@media print", "@media all"
            )
        # No window is as narrow as a phone, but a frame can be.
        page = self._file("page.html", html)
        frame = f'<iframe src="{page}" style="width: {width}px; height: 800px; border: 0"></iframe>'
        self._call("Navigate", url=self._file("frame.html", frame))
        self._call("SwitchToFrame", id=0)
        return self._call("ExecuteScript", script=f"return ({function})()", args=[])

    def pdf(self, html):
        self._call("Navigate", url=self._file("page.html", html))
        paper = {"page": {"width": 21, "height": 29.7}, "shrinkToFit": False, "background": True}
        return base64.b64decode(self._call("Print", **paper))


@contextmanager
def started(program, folder):
    """With a new profile in `folder`, and no networking or telemetry of its own."""
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items())
    (folder / "user.js").write_text("".join(lines))
    environment = os.environ | {"HOME": str(folder), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", folder]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **quiet) as process:
        try:
            port, deadline = folder / "MarionetteActivePort", time.monotonic() + 120
            while not (port.exists() and port.read_text()):
                assert process.poll() is None and time.monotonic() < deadline, (
                    "Firefox did not start."
                )
                time.sleep(0.1)
            with (
                socket.create_connection(("127.0.0.1", int(port.read_text())), 120) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield Firefox(stream, folder)
        finally:
            process.terminate()
