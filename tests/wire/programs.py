"""Runs a stock program between two machines, and checks what both ends print."""

PORT = 18515  # The programs' own, and free in a new namespace.
BANDWIDTH = ("ib_write_bw", "ib_read_bw", "ib_send_bw")


def finish(server, client):
    try:
        client.finish()
    except AssertionError as failure:
        raise AssertionError(f"{failure}\nIts server: {server}") from None
    return server.finish(), client


def rping(test, server, client, count=20, size=4000, kind="ipv4"):
    options = ("-V", "-v", "-C", count, "-S", size)
    address = server.address(kind)
    first = server.serve("rping", "-s", "-a", address, *options)
    for side in finish(first, client.start("rping", "-c", "-a", address, *options)):
        test.assertEqual(side.stdout.count("ping data: rdma-ping-"), count, side)


def cm_example(test, server, client, program, kind="ipv4"):
    """ucmatose or udaddy, with three connections."""
    address = server.address(kind)
    first = server.serve(program, "-b", address, "-c", 3)
    for side in finish(first, client.start(program, "-s", address, "-c", 3)):
        test.assertIn("data transfers complete", side.stdout)


def start_by_gid(server, client, command, gid_flag, kind="ipv4"):
    """Starts both ends, on the GIDs of their addresses of this kind."""
    own = [(gid_flag, each.gid_index(getattr(each, kind))) for each in (server, client)]
    first = server.serve(*command, *own[0], port=PORT)
    return first, client.start(*command, *own[1], server.ipv4)


def start_pingpong(server, client, service, count, *options, kind="ipv4"):
    command = (f"ibv_{service}_pingpong", "-c", "-n", count, *options)
    return start_by_gid(server, client, command, "-g", kind)


def pingpong(test, server, client, service, *options, count=50, kind="ipv4"):
    for side in finish(*start_pingpong(server, client, service, count, *options, kind=kind)):
        test.assertIn(f"{count} iters in", side.stdout)
        test.assertNotIn("invalid data", side.stdout)


def run_through_rdma_cm(server, client, command, ports=(PORT, PORT + 1)):
    """perftest's client makes a second connection without waiting until its server listens again.

    On a busy machine it can come first, and it crashes when it is refused. That alone gets one
    more try.
    """
    options = (*command, "-p", ports[0])
    first = server.serve(*options)
    try:
        return finish(first, client.start(*options, server.ipv4))
    except AssertionError as failure:
        signs = ("Event: RDMA_CM_EVENT_REJECTED", "Failed to connect RDMA CM events")
        if len(ports) == 1 or not all(sign in str(failure) for sign in signs):
            raise
    first.discard()
    return run_through_rdma_cm(server, client, command, ports[1:])


def perftest(test, server, client, program, *options, count=50, kind="ipv4", qps=1):
    command = (program, "-F", "-n", count, *options)
    command += ("-q", qps) * (qps != 1) + ("--ipv6",) * (kind != "ipv4")
    if "-R" in options:
        sides = run_through_rdma_cm(server, client, command)
    else:
        sides = finish(*start_by_gid(server, client, command, "-x", kind))
    test.assertRegex(sides[1].stdout, rf"(?m)^ *\d+ +{count * qps} +\d")
