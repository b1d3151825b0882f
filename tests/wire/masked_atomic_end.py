"""One of two ends that run masked atomics on each other, as hand-built mlx5 WQEs through pyverbs.

It takes its own name, its peer's and a GID index. The two meet through files in the current
folder. Each prints the results that it got, and what its own word has become.
"""

import json
import struct
import sys
import time
from pathlib import Path

import pyverbs.enums as e
import pyverbs.providers.mlx5.mlx5_enums as dv
from pyverbs.addr import GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.providers.mlx5 import mlx5dv
from pyverbs.qp import QPAttr, QPCap, QPInitAttrEx

MASKED_COMPARE_SWAP, MASKED_FETCH_ADD = 0x14, 0x15
MODIFIERS = {4: 8, 8: 9}
ACCESS = e.IBV_ACCESS_LOCAL_WRITE | e.IBV_ACCESS_REMOTE_ATOMIC
own_name, peer_name, gid_index = *sys.argv[1:3], int(sys.argv[3])


def eventually(look):
    for _ in range(10000):
        if found := look():
            return found
        time.sleep(0.002)
    sys.exit("timed out")


def exchange(step, value=None):
    Path(own_name).write_text(json.dumps(value))
    Path(own_name).rename(f"{own_name}.{step}")
    theirs = Path(f"{peer_name}.{step}")
    eventually(theirs.exists)
    return json.loads(theirs.read_text())


def run(opcode, offset, size, operands):
    segments = struct.pack(">QI4x", address + offset, key) + operands
    segments += struct.pack(">IIQ", size, region.lkey, region.buf + 8)
    control = struct.pack(">B2xBI3xB4x", MODIFIERS[size], opcode,
                          qp.qp_num << 8 | 1 + len(segments) // 16, dv.MLX5_WQE_CTRL_CQ_UPDATE)  # fmt: skip
    qp.wr_start()
    qp.wr_raw_wqe(mlx5dv.Wqe([control + segments]))
    qp.wr_complete()
    (completion,) = eventually(lambda: cq.poll()[1])
    print(completion.status, region.read(size, 8).hex())


context = mlx5dv.Mlx5Context(mlx5dv.Mlx5DVContextAttr(), "mlx5_0")
domain, cq = PD(context), CQ(context, 8)
region = MR(domain, 16, ACCESS)
region.write(bytes.fromhex("ff00ff0011223344"), 8)
qp = mlx5dv.Mlx5QP(
    context,
    QPInitAttrEx(cap=QPCap(max_send_wr=8, max_send_sge=4), pd=domain, scq=cq, rcq=cq,
                 qp_type=e.IBV_QPT_RC, send_ops_flags=e.IBV_QP_EX_WITH_SEND,
                 comp_mask=e.IBV_QP_INIT_ATTR_PD | e.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS),
    mlx5dv.Mlx5DVQPInitAttr(comp_mask=dv.MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS,
                            send_ops_flags=dv.MLX5DV_QP_EX_WITH_RAW_WQE),
)  # fmt: skip
gid, number, address, key = exchange(
    "made", (context.query_gid(1, gid_index).gid, qp.qp_num, region.buf, region.rkey)
)
attributes = QPAttr(path_mtu=e.IBV_MTU_1024)
attributes.dest_qp_num, attributes.qp_access_flags = number, ACCESS
attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 1
attributes.timeout, attributes.retry_cnt = 18, 7
attributes.ah_attr = AHAttr(is_global=1, gr=GlobalRoute(GID(gid), sgid_index=gid_index))
qp.to_rts(attributes)
exchange("connected")

run(MASKED_FETCH_ADD, 0, 8, struct.pack(">QQ", 0x0001_0001, 0x80))
run(MASKED_COMPARE_SWAP, 0, 8, struct.pack(">4Q", 0xAAAA, 0x0100_0077, 0xFF00, 0xFFFF_0000))
run(MASKED_FETCH_ADD, 4, 4, struct.pack(">II8x", 0xC000_0001, 0))
run(MASKED_COMPARE_SWAP, 4, 4, struct.pack(">4I", 0x5555_5555, 0x12, 0xFF_0000, 0xFF))
exchange("done")
print(region.read(8, 0).hex())
qp.close()
