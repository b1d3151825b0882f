"""The dashboard in headless Chromium, under real traffic. Screenshots go to build/screenshots."""

import os
import re
import signal

import browser
import harness
import watching

MARKUP = "<img src=x onerror=hit=1>"


class Dashboard(watching.TestCase):
    def setUp(self):
        super().setUp()
        self.require("chromium", "ibv_srq_pingpong")
        self.origin = f"http://127.0.0.1:{self.port}/"
        self.page = browser.Browser(self.folder)
        self.addCleanup(self.page.close)
        self.page.open(self.origin)
        self.page.wait_for_text("#status", "live")

    def keep_screenshot(self, name):
        folder = harness.BUILD / "screenshots"
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.png").write_bytes(self.page.screenshot())

    def wait_for_chart(self, name, label):
        self.page.wait_for(
            f"Chart.getChart({name!r}).data.datasets"
            f".find((line) => line.label === {label!r}).data.some(({{ y }}) => y > 0)"
        )

    def test_pages_follow_programs_errors_and_faults(self):
        page = self.page
        page.wait_for_text("#beside-charts", "Nobody yet")
        self.assertEqual(page.column("devices", "Device"), ["mlx5_0", "mlx5_1"])

        self.send_too_much()
        page.wait_for_text("#errors", "LOC_LEN_ERR")
        explanations = page.column("errors", "Explanation")
        self.assertTrue(any("receive" in text for text in explanations), explanations)
        self.host.run("vrnic", "fault", "add", "verb:name=create_srq,errno=ENOMEM")
        page.wait_for_text("#faults", "verb:name=create_srq")
        self.host.run("ibv_srq_pingpong", status=1)
        page.wait_for_text("#errors", "ENOMEM")
        self.assertEqual(page.column("faults", "Hits"), ["1"])

        programs = self.stream(self.disguised("ib_write_bw", MARKUP), "-t", 8)
        page.wait_for("document.querySelector('.flows .rate').textContent.endsWith('B/s')")
        self.wait_for_chart("throughput", "mlx5_0")
        self.wait_for_chart("latency", "p99")
        self.assertEqual(page.column("qps", "Program"), [MARKUP, MARKUP])
        page.wait_for("document.querySelector('#qps .bar .used').getAttribute('width') > 0")
        self.assertEqual(page.evaluate("document.querySelectorAll('main img').length"), 0)
        self.keep_screenshot("overview")

        page.wait_for_text("#qps", "B/s")
        for order in (["mlx5_1", "mlx5_0"], ["mlx5_0", "mlx5_1"]):
            page.click('#qps [data-column="Receiving"]')
            harness.wait_until(lambda o=order: page.column("qps", "Device") == o, "it was sorted")

        page.click("#qps a")
        page.wait_for_text("#title", f"of {MARKUP} on mlx5_0")
        self.assertEqual(page.column("opcodes", "Opcode"), ["write"])
        self.wait_for_chart("throughput", "sending")
        self.keep_screenshot("qp")
        for program in programs:
            program.discard()
        page.wait_for_text("#beside-charts", "destroyed")

        self.assertEqual(page.evaluate("typeof hit"), "undefined")
        self.assertEqual(page.parameters_of("Runtime.exceptionThrown"), [])
        self.assertEqual(page.parameters_of("Log.entryAdded"), [])
        for sent in page.parameters_of("Network.requestWillBeSent"):
            self.assertEqual(sent["request"]["method"], "GET")
            self.assertRegex(sent["request"]["url"], f"^{re.escape(self.origin)}")

    def test_page_says_when_the_daemon_does_not_answer(self):
        daemon = self.host.daemon_pid()
        os.kill(daemon, signal.SIGSTOP)
        try:
            self.page.wait_for_text("#status", "does not answer")
        finally:
            os.kill(daemon, signal.SIGCONT)
        self.page.wait_for_text("#status", "live")
