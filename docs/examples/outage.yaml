version: 1
steps:
  - fault: drop:rate=0.01,seed=7
  - at: 200ms
    until: 500ms
    fault: port_down:device=mlx5_0
  - at: 1s
    fault: completion:status=RETRY_EXC_ERR,count=1
