version: 1
steps:
  - fault: drop:rate=0.01,seed=7
  - at: 1h
    until: 90m
    fault: port_down:device=mlx5_0
