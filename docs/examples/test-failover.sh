#!/bin/sh
set -eu
for fault in \
  completion:status=RETRY_EXC_ERR,after=100 \
  port_down:after=500 \
  partition:after=500 \
  fatal:after=999 \
  remove:after=0; do
  vrnic run --private --model mlx5 --model mlx5 --require-hits \
    --fault "$fault,device=mlx5_0" -- ./failover
done
echo "failover works"
