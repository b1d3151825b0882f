"""Each faulty program of buggy/failing.cc is told why it failed."""

import collections
import re

import harness
import observing
import service
from observing import IWARP, MODELS, ROCE

MLX5 = ("mlx5",)
MELLANOX = ("mlx5", "mlx4")
WITH_UD = ("mlx5", "mlx4", "hns")

# The program, the models that it can run on, and the text that each cause must have. X is a number
# in hex.
# fmt: off
CASES = [
    ("corrupt_ring", MLX5, {"corrupt_ring": "points outside its ring"}),
    ("empty_descriptor", MLX5, {"malformed_descriptor": "a request: the descriptor's index"}),
    ("corrupt_cq_record", MLX5, {"cq_record": "completion queue points outside"}),
    ("cq_overrun", MLX5, {"cq_overrun": "completion queue was full"}),
    ("read_on_uc", MELLANOX, {"unsupported_opcode": "a UC QP of mlx._0 cannot do READ"}),
    ("long_datagram", WITH_UD, {"message_too_long": "SEND of 5000 bytes: a datagram must fit the port's MTU, 4096"}),
    ("long_atomic", ("mlx4",), {"atomic_length": "exactly 8 bytes"}),

    ("wrong_lkey", MODELS, {"local_key_unknown": "WRITE of 64 bytes at X: its buffer of 64 bytes at X has lkey 0xbad00, which names no MR"}),
    ("foreign_lkey", MODELS, {"local_key_foreign": "uses MR X, which is in another protection domain than QP X"}),
    ("send_past_mr", MODELS, {"local_out_of_bounds": "its buffer of 64 bytes at X ends 4 bytes past MR X"}),
    ("read_into_read_only", MODELS, {"local_not_permitted": "READ of 64 bytes .* uses MR X, which lacks IBV_ACCESS_LOCAL_WRITE"}),
    ("send_unmapped", MODELS, {"local_memory_gone": "was unmapped while MR X had it"}),
    ("receive_past_mr", ROCE, {
        "local_out_of_bounds": "SEND of 64 bytes: the receive buffer of 64 bytes at X ends 54 bytes past MR X",
        "peer_operation_error": "the peer's QP X on .* refused: SEND of 64 bytes: the receive buffer"}),
    ("short_receive", ROCE, {
        "receive_too_short": "^SEND of 64 bytes does not fit the receive of 60 bytes",
        "peer_invalid_request": "refused: SEND of 64 bytes does not fit the receive of 60 bytes"}),
    ("short_receive", IWARP, {
        "receive_too_short": "^SEND of 64 bytes does not fit the receive of 60 bytes",
        "peer_terminated": "refused: SEND of 64 bytes does not fit the receive of 60 bytes"}),
    ("no_room_for_header", WITH_UD, {"receive_too_short": "SEND of 64 bytes, after 40 bytes of header, does not fit the receive of 64"}),

    ("bind_to_nothing", MELLANOX, {"bind_unknown_key": "BIND_MW of key X to 64 bytes at X: .* does not exist"}),
    ("bind_foreign", MELLANOX, {"bind_foreign": "not in one protection domain"}),
    ("bind_unbindable", MELLANOX, {"bind_not_permitted": "do not allow this bind"}),
    ("bind_past_mr", MELLANOX, {"bind_out_of_bounds": "to 65537 bytes at X: the window does not lie within"}),
    ("bind_twice", MELLANOX, {"bind_state": "must be invalidated before"}),
    ("invalidate_mr", MELLANOX, {"local_invalidate": "LOCAL_INV of key X: this QP cannot invalidate"}),

    ("wrong_rkey", MODELS, {"remote_key_unknown": "WRITE of 64 bytes at X has rkey 0xbad00, which names no MR"}),
    ("unbound_window", MELLANOX, {"remote_key_invalid": "uses window X, which has been invalidated, or is not yet bound"}),
    ("foreign_rkey", MODELS, {
        "remote_key_foreign": "^READ of 64 bytes at X uses MR X, which is in another protection domain",
        "peer_access_error": "refused: READ of 64 bytes at X uses MR X"}),
    ("write_before_mr", MODELS, {"remote_bad_address": "starts 16 bytes before MR X"}),
    ("write_past_mr", ROCE, {
        "remote_out_of_bounds": "^WRITE of 4096 bytes at Xf00 ends 3840 bytes past MR X$",
        "peer_access_error": "refused: WRITE of 4096 bytes at Xf00 ends 3840 bytes past MR X$"}),
    ("write_past_mr", IWARP, {"peer_terminated": "refused: WRITE of 4096 bytes at Xf00 ends 3840 bytes past MR X$"}),
    ("write_read_only", MODELS, {"remote_not_permitted": "uses MR X, which lacks IBV_ACCESS_REMOTE_WRITE"}),
    ("read_unmapped", MODELS, {"remote_memory_gone": "unmapped while"}),
    ("invalidate_peers_mr", MELLANOX, {"remote_invalidate": "SEND of 64 bytes invalidates key X"}),
    ("writes_disabled", ROCE, {"operation_disabled": "came to QP X, whose qp_access_flags lack IBV_ACCESS_REMOTE_WRITE"}),
    ("misaligned_atomic", MELLANOX, {"misaligned_atomic": "atomic at X4 is not aligned to 8 bytes"}),
    ("too_many_reads", ROCE, {"too_many_reads": "one too many for QP X, whose max_dest_rd_atomic is 1"}),
    ("other_mtu", ROCE, {"packet_length": "came in packets of 4096 bytes, and the path MTU of QP X is 1024"}),
    ("read_with_other_mtu", ROCE, {"bad_response": "READ of 8192 bytes at X: .* the path MTUs may differ"}),
    ("no_receive", ROCE, {"rnr_retry_exceeded": "the receiver's QP X at 127.0.0.1 had no receive posted, and rnr_retry is 1"}),
    ("no_receive", IWARP, {"no_receive_posted": "SEND of 64 bytes found no receive posted to QP X"}),
    ("read_without_depth", ("cxgb3",), {"no_read_depth": r"initiator depth \(ORD\) of 0"}),
    ("read_into_local_only", ("cxgb3",), {"read_sink_not_writable": "needs remote write access"}),

    ("peer_in_init", ROCE, {
        "qp_not_ready": "the receiver's QP X is still in Init",
        "retry_exceeded": "WRITE of 64 bytes at X got no answer from QP X at 127.0.0.1: the receiver's QP X is still in Init"}),
    ("psn_ahead", ROCE, {
        "out_of_sequence": "sent PSN 5000, and the receiver's QP X expects 10",
        "retry_exceeded": "sent PSN 5000, the peer expects 10"}),
    ("psn_behind", MLX5, {"retry_exceeded": "sent PSN 3, the peer expects 10"}),
    ("wrong_qp_number", MLX5, {
        "unknown_qp": "its WRITE of 64 bytes at X was dropped: mlx5_0 has no QP 0xabcdef",
        "retry_exceeded": "has no QP 0xabcdef"}),
    ("wrong_gid", MLX5, {"no_route": "reaches no port at fe80::", "retry_exceeded": "reaches no port at fe80::"}),
    ("peer_has_wrong_gid", MLX5, {"wrong_source": "is connected to fe80::.*, and the sender is at fe80::"}),
    ("rc_to_uc", MELLANOX, {"wrong_service": "the receiver's QP X is UC, and the sender's is RC"}),
    ("datagram_without_receive", WITH_UD, {"no_receive": "SEND of 64 bytes.*: the receiver's QP X has no receive posted"}),
    ("wrong_qkey", WITH_UD, {"wrong_qkey": "sent Q_Key 0x2222, and the receiver's QP X has 0x1111"}),
    ("uc_write_past_mr", MELLANOX, {"refused_unreliable": "ends 63 bytes past MR X"}),

    ("missing_attribute", ROCE, {"modify_qp": "Init to RTR needs IBV_QP_MIN_RNR_TIMER"}),
    ("register_nothing", MODELS, {"command": "nothing is mapped at 0x1000"}),
    ("overfill_send_queue", MODELS, {"post_send": "wr_id 7 was not posted: the send queue is full"}),
]
# fmt: on


def pattern(text):
    return re.sub(r"\bX", "0x[0-9a-f]+", text)


class Explanations(observing.TestCase):
    def test_each_cause_is_put_into_words_on_each_model(self):
        for model, host in self.hosts(*MODELS):
            cases = {name: causes for name, models, causes in CASES if model in models}
            pids = observing.pids_of(host.run("buggy", *cases))
            texts = collections.defaultdict(list)
            for each in host.query("explain"):
                texts[each["pid"]].append((each["cause"], each["text"]))
            for name, causes in cases.items():
                for cause, text in causes.items():
                    with self.subTest(model=model, program=name, cause=cause):
                        found = [said for kind, said in texts[pids[name]] if kind == cause]
                        self.assertTrue(found, texts[pids[name]])
                        for said in found:
                            self.assertRegex(said, pattern(text))

    def test_a_silent_drop_is_told_to_both_ends_and_its_repeats_are_counted(self):
        host = self.private_host()
        host.run("buggy", "datagram_without_receive")
        counts = collections.Counter()
        for each in host.query("explain"):
            self.assertEqual((each["kind"], each["program"]), ("drop", "buggy"))
            counts[each["qp"], each["text"].partition(":")[0]] += each["count"]
        self.assertEqual(
            counts,
            {
                (0x200, "its SEND of 64 bytes was dropped"): 3,
                (0x201, "dropped SEND of 64 bytes"): 3,
            },
        )
        self.assertEqual({each["qp"] for each in host.query("explain", "--qp", "0x201")}, {0x201})
        self.assertEqual(len(host.query("explain", "--last", 1)), 1)
        self.assertEqual(host.query("explain", "--client", 999), [])
        self.assertIn("no device", host.run("vrnic", "explain", "--device", "x", status=4).stderr)

    def test_a_failed_command_gets_a_summary_of_its_own_errors(self):
        host = self.private_host()
        host.run("buggy", "wrong_rkey")
        failed = host.run("vrnic", "run", "--", "sh", "-c", "buggy write_past_mr; exit 3", status=3)
        _, responder, requester = failed.stderr.splitlines()
        self.assertRegex(responder, r"^vrnic:   buggy\[\d+\] mlx5_0 QP 0x\w+: WRITE of 4096 bytes")
        self.assertRegex(requester, "REM_ACCESS_ERR: the peer's QP .* ends 3840 bytes past MR")

    def test_the_summary_is_short_and_only_for_failures(self):
        host = self.private_host()
        programs = "buggy wrong_qkey wrong_lkey" + " wrong_rkey" * 4
        self.assertEqual(host.run("vrnic", "run", "--", *programs.split()).stderr, "")
        self.assertEqual(host.run("vrnic", "run", "--", "false", status=1).stderr, "")
        failed = host.run("vrnic", "run", "--", "sh", "-c", f"{programs}; false", status=1)
        lines = failed.stderr.splitlines()
        self.assertIn("has lkey 0xbad00", lines[1])
        self.assertEqual(lines[7:], ["vrnic:   and 5 more"])

    def test_an_injected_status_is_named(self):
        fault = ("--fault", "completion:status=REM_ABORT_ERR")
        command = ("sh", "-c", "buggy wrong_rkey; false")
        run = self.shell.run("vrnic", "run", "--private", *fault, "--", *command, status=1)
        self.assertRegex(run.stderr, "REM_ABORT_ERR: WRITE of 64 bytes at .*inject")

    def test_qp_show_has_the_last_ones(self):
        host = self.private_host()
        host.start("buggy", "fail_and_stay").wait_for_output("failed")
        requester, responder = (
            host.query("qp", "show", "mlx5_0", qp)["explanations"] for qp in ("0x200", "0x201")
        )
        self.assertEqual([each["cause"] for each in responder], ["remote_key_unknown"])
        self.assertEqual(
            [(each["cause"], each["count"]) for each in requester],
            [("peer_access_error", 1), ("flushed", 2)],
        )
        shown = host.run("vrnic", "qp", "show", "mlx5_0", "0x200")
        self.assertIn("has rkey 0xbad00", shown.stdout)


class TwoUsers(service.ServiceTest):
    def test_neither_is_quoted_the_others_details_nor_may_read_any(self):
        self.require("ibv_rc_pingpong")
        alice, bob = (self.other_user(uid, shell=self.on_vrnic) for uid in (4001, 4002))
        self.start_daemon("--socket-access", "everyone")
        port = harness.free_port()
        command = ("ibv_rc_pingpong", "-g", 0, "-p", port)
        alice.start(*command, "-s", 100).wait_for_listener(port)
        bob.run(*command, "-s", 200, observing.LOOPBACK, status=1)
        texts = {each["cause"]: each["text"] for each in self.shell.query("explain")}
        self.assertIn("does not fit the receive of 100 bytes", texts["receive_too_short"])
        self.assertIn("refused: the message is longer than", texts["peer_invalid_request"])
        for command in ("explain", "trace", "capture"):
            bob.run("vrnic", command, status=5)
