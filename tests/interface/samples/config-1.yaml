version: 1
runtime_dir: /run/vrnic
state_dir: /var/lib/vrnic
shards: 2
wire: true
http: 127.0.0.1:9477
log: {level: warning, format: json}
sockets: {access: group, group: root, admin_users: [root, 1001]}
devices:
  - mlx5
  - model: hns:ports=2,max_qp=4K
    name: lab0
    allowed_users: [root, 1001]
quotas:
  contexts: 1
  pds: 2
  mrs: 3
  mws: 4
  cqs: 5
  completion_channels: 6
  srqs: 7
  qps: 0x400
  ahs: 9
  registered_bytes: 4 GiB
  xrc_domains: 11
  flows: 12
  indirection_tables: 13
remote:
  listen: 127.0.0.1:7443
  tls_cert: server.pem
  tls_key: server.key
  tls_client_ca: ca.pem
  admin: {token_files: [admin.token], common_names: [operator]}
  read_only: {token_files: [read-only.token], common_names: [watcher]}
