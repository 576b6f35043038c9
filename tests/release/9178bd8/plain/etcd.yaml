# etcd's own settings. Edit this on both nodes, then run: podman-etcd restart
# quota-backend-bytes: 8589934592
auto-compaction-retention: 1h
