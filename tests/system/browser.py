"""Headless Chromium, driven by the DevTools protocol on a pair of pipes."""

import base64
import json
import os
import select
import signal
import subprocess
import time

import harness

FLAGS = (
    "--headless",
    "--no-sandbox",  # It cannot have one as root, and it opens only the daemon's page.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--hide-scrollbars",
    "--remote-debugging-pipe",
)


class Browser:
    def __init__(self, folder):
        self.events = []
        self._calls = 0
        self._unread = b""
        self._session = {}
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *FLAGS]
            + [f"--user-data-dir={folder}/browser"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)},
            bufsize=0,
            start_new_session=True,
        )

    def close(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()

    def call(self, method, **parameters):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._next_message()).get("id") != self._calls:
            self.events.append(message)
        assert "result" in message, message
        return message["result"]

    def _next_message(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], harness.PATIENCE)[0], "no answer"
            more = self._process.stdout.read(1 << 20)
            assert more, "Chromium has ended"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def open(self, url, width=1400, height=900):
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.call("Page.navigate", url=url)

    def evaluate(self, script):
        """None if the script throws, as it does while what it looks for is not there yet."""
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        return None if "exceptionDetails" in answer else answer["result"].get("value")

    def wait_for(self, script):
        return harness.wait_until(lambda: self.evaluate(script) or time.sleep(0.1), script)

    def wait_for_text(self, selector, text):
        self.wait_for(f"document.querySelector({selector!r}).innerText.includes({text!r})")

    def click(self, selector):
        self.wait_for(f"document.querySelector({selector!r}).click(), true")

    def column(self, table, title):
        """The text of each cell under a heading."""
        return self.wait_for(
            f"""{{const at = document.querySelector('#{table} [data-column="{title}"]').parentNode;
                 [...document.querySelectorAll('#{table} tbody tr')]
                   .map((row) => row.cells[at.cellIndex].innerText)}}"""
        )

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot", format="png")["data"])

    def parameters_of(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]
