"""Headless Chromium and Firefox, each driven over its own protocol. Neither can look up a host."""

import base64
import itertools
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager

from websockets.sync.client import connect

HEIGHT = 900


class Browser:
    def __init__(self, socket):
        self._socket, self._ids, self._events = socket, itertools.count(1), []

    @classmethod
    def program(cls):
        return next(filter(None, map(shutil.which, cls.NAMES)), None)

    @classmethod
    @contextmanager
    def started(cls, profile):
        profile.mkdir(parents=True, exist_ok=True)
        log = profile / "log"
        with ExitStack() as stack:
            output = stack.enter_context(log.open("w"))
            command = [cls.program(), "--headless", "--remote-debugging-port=0", *cls.options(profile), "about:blank"]
            home = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"], str(profile))
            process = stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output, env=home))
            stack.callback(process.terminate)
            while not (address := re.search(r"listening on (ws://\S+)\n", log.read_text())):
                assert process.poll() is None, log.read_text()
                time.sleep(0.05)
            options = {"max_size": None, "proxy": None, "ping_interval": None, "open_timeout": 120}
            yield cls(stack.enter_context(connect(address[1] + cls.PATH, **options)))

    def call(self, method, envelope=None, **params):
        number = next(self._ids)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params, **(envelope or {})}))
        while (message := self._receive()).get("id") != number:
            pass
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        message = json.loads(self._socket.recv(timeout=240))
        self._events.append(message.get("method"))
        return message

    def run(self, function, *arguments):
        """What a JavaScript function returns. The page's own policy does not bind it."""
        return json.loads(self._evaluate(f"JSON.stringify(({function})(...{json.dumps(arguments)}) ?? null)"))

    def wait_for(self, function):
        for _ in range(600):
            if self.run(function):
                return
            time.sleep(0.1)
        raise AssertionError(f"{type(self).__name__} never came to {function}")


class Chromium(Browser):
    """By the DevTools protocol."""

    NAMES, PATH = ("chromium", "chromium-browser", "google-chrome"), ""

    @staticmethod
    def options(profile):
        quiet = "gpu quic background-networking component-update sync extensions default-apps breakpad"
        return [
            *(f"--disable-{feature}" for feature in quiet.split()),
            *["--no-first-run", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--hide-scrollbars"],
            *["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0),
            f"--user-data-dir={profile}",
        ]

    def __init__(self, socket):
        super().__init__(socket)
        tab = self.call("Target.createTarget", url="about:blank")
        self._tab = self.call("Target.attachToTarget", **tab, flatten=True)
        self.call("Page.enable", self._tab)

    def open(self, path, place=""):
        self._events.clear()
        self.call("Page.navigate", self._tab, url=path.as_uri() + place)
        while "Page.loadEventFired" not in self._events:
            self._receive()

    def resize(self, width):
        size = {"width": width, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", self._tab, **size)

    def _evaluate(self, expression):
        answer = self.call("Runtime.evaluate", self._tab, expression=expression)
        assert "exceptionDetails" not in answer, answer
        return answer["result"]["value"]

    def pdf(self):
        a4 = {"paperWidth": 21 / 2.54, "paperHeight": 29.7 / 2.54, "preferCSSPageSize": True}
        return base64.b64decode(self.call("Page.printToPDF", self._tab, **a4, generateTaggedPDF=False)["data"])

    def picture(self, width, height):
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        shot = self.call("Page.captureScreenshot", self._tab, clip=clip, captureBeyondViewport=True)
        return base64.b64decode(shot["data"])


class Firefox(Browser):
    """By WebDriver BiDi, under which it turns off its updates and telemetry itself."""

    NAMES, PATH = ("firefox", "firefox-esr"), "/session"

    @staticmethod
    def options(profile):
        settings = {
            "network.dns.disabled": True,
            "network.proxy.type": 0,
            "network.trr.mode": 5,
            "network.captive-portal-service.enabled": False,
            "network.connectivity-service.enabled": False,
            "fission.autostart": False,
            "dom.ipc.processPrelaunch.enabled": False,
        }
        lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in settings.items())
        (profile / "user.js").write_text("".join(lines))
        return ["--no-remote", "--profile", profile]

    def __init__(self, socket):
        super().__init__(socket)
        self.call("session.new", capabilities={})
        self._tab = {"context": self.call("browsingContext.create", type="tab")["context"]}

    def open(self, path, place=""):
        self.call("browsingContext.navigate", **self._tab, url=path.as_uri() + place, wait="complete")

    def resize(self, width):
        self.call("browsingContext.setViewport", **self._tab, viewport={"width": width, "height": HEIGHT})

    def _evaluate(self, expression):
        answer = self.call("script.evaluate", expression=expression, target=self._tab, awaitPromise=False)
        assert answer["type"] == "success", answer
        return answer["result"]["value"]

    def pdf(self):
        a4 = {"page": {"width": 21, "height": 29.7}, "shrinkToFit": False}
        return base64.b64decode(self.call("browsingContext.print", **self._tab, **a4)["data"])

    def picture(self, width, height):
        clip = {"type": "box", "x": 0, "y": 0, "width": width, "height": height}
        shot = self.call("browsingContext.captureScreenshot", **self._tab, origin="document", clip=clip)
        return base64.b64decode(shot["data"])
