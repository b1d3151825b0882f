"""`vrnic trace`, and `vrnic run --trace`."""

import collections
import json
import re
import signal

import observing


def records_in(text):
    return [json.loads(line) for line in text.splitlines()]


class Trace(observing.TestCase):
    def traced(self, host, file, *command):
        host.run("vrnic", "run", "--trace", file, "--", *command)
        return (self.folder / file).read_text()

    def test_every_request_and_completion_is_there_on_each_model(self):
        for model, host in self.hosts(*observing.MODELS):
            with self.subTest(model):
                records = records_in(self.traced(host, "trace.jsonl", "buggy", "careful"))
                count = collections.Counter((each["kind"], each["name"]) for each in records)
                expected = {
                    ("request", "WRITE"): 48,
                    ("request", "READ"): 3,
                    ("request", "SEND"): 3,
                    ("completion", "WRITE"): 3,
                    ("completion", "READ"): 3,
                    ("completion", "SEND"): 3,
                    ("completion", "RECV"): 3,
                    ("verb", "reg_mr"): 2,
                    ("verb", "destroy_qp"): 2,
                }
                self.assertEqual({key: count[key] for key in expected}, expected)
                request, completion = [each for each in records if each["name"] == "READ"][-2:]
                self.assertEqual((request["bytes"], completion["status"]), (4096, "SUCCESS"))
                self.assertEqual(request["index"], completion["index"])
                self.assertEqual(request.get("wr_id"), 2 if model == "cxgb3" else None)

    def test_text_follows_a_program_live(self):
        host = self.private_host()
        trace = self.follow(host, "trace")
        host.run("buggy", "write_past_mr")
        trace.wait_for_output("close_device")
        start = r"(?m)^\d\d:\d\d:\d\d\.\d{6} buggy\[\d+\] mlx5_0 "
        for line in (
            r"QP 0x200 verb modify_qp took=\d+us: .*state: QP_STATE_RTR",
            r"QP 0x200 request WRITE index=0 bytes=4096 remote=0x\w+f00 rkey=0x\w+ signalled$",
            r"QP 0x201 error remote_out_of_bounds: WRITE of 4096 bytes .* past MR",
            r"QP 0x201 event QP_ACCESS_ERR$",
            r"QP 0x200 completion WRITE REM_ACCESS_ERR index=0",
        ):
            self.assertRegex(trace.stdout, start + line)
        trace.signal(signal.SIGINT)
        trace.finish()

    def test_filters(self):
        holder, host = self.hold("--private", "--model", "mlx5", "--model", "mlx5")
        filters = {
            ("--kind", "event,ERROR", "--qp", "0x201"): ["remote_key_unknown", "QP_ACCESS_ERR"],
            ("--name", "write", "--name", "create_cq", "--count", 3): ["create_cq"] * 2 + ["WRITE"],
            ("--failures", "--kind", "verb,completion"): ["WRITE", "modify_qp"],
            ("--device", "mlx5_1"): [],
            ("--client", 999): [],
        }
        traces = [self.follow(host, "trace", "--json", *options) for options in filters]
        host.run("buggy", "wrong_rkey", "missing_attribute")
        holder.finish()
        for trace, names in zip(traces, filters.values()):
            self.assertEqual([each["name"] for each in records_in(trace.finish().stdout)], names)
        refused = self.shell.run("vrnic", "trace", "--kind", "packet", status=2)
        self.assertRegex(refused.stderr, "packet.*completion")

    def test_a_timeline_has_a_slice_for_each_verb_and_send(self):
        events = json.loads(self.traced(self.private_host(), "trace.json", "buggy", "careful"))
        phases = collections.defaultdict(list)
        for event in events:
            phases[event["ph"]].append(event)
        self.assertIn("reg_mr", {event["name"] for event in phases["X"] if event["dur"] > 0})
        names = {event["args"]["name"] for event in phases["M"]}
        self.assertLessEqual({"verbs", "mlx5_0 QP 0x200", "mlx5_0 QP 0x201"}, names)
        begun, ended = ({e["id2"]["local"]: e["ts"] for e in phases[phase]} for phase in "be")
        self.assertEqual((len(begun), begun.keys()), (54, ended.keys()))
        completed = {event["ts"] for event in phases["i"] if "index" in event["args"]}
        for send, start in begun.items():
            self.assertEqual(ended[send], min(time for time in completed if time >= start))

    def test_a_stopped_reader_holds_nobody_up_and_is_told_what_it_lost(self):
        self.require("ib_write_bw")
        host = self.private_host()
        count = 200_000
        trace = self.follow(host, "trace", "--kind", "request")
        capture = self.follow(host, "capture", "out.pcap")
        for reader in (trace, capture):
            reader.signal(signal.SIGSTOP)
        host.pair("ib_write_bw", "-F", "-N", "-s", 1024, "-n", count)
        for reader in (trace, capture):
            reader.signal(signal.SIGCONT)
            reader.signal(signal.SIGINT)
            reader.finish()
        lost = sum(map(int, re.findall(r"(?m)^lost (\d+) records$", trace.stdout)))
        self.assertIn(f"the trace lost {lost} records", trace.stderr)
        self.assertEqual(trace.stdout.count(" request WRITE ") + lost, count)
        kept, lost = re.search(r"has (\d+) packets, and lost (\d+)", capture.stderr).groups()
        self.assertEqual(int(kept) + int(lost), host.counters()["received_packets"])
