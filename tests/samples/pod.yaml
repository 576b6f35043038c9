# The Pod of pod.json, as a person would write it.
---
kind: Pod
apiVersion: v1
metadata:
  name: etcd
  labels: {app: etcd, revision: "7"}
spec:
  initContainers:
  - name: setup
    image: &image registry.example/etcd:1
    env:
    - {name: ETCD_STATIC_POD_VERSION, value: 7}
  containers:
  - name: etcd
    image: *image
    env:
    - name: ETCDCTL_CACERT
      value: /etc/kubernetes/static-pod-certs/configmaps/etcd-all-bundles/server-ca-bundle.crt
    - name: ETCDCTL_CERT
      value: /etc/kubernetes/static-pod-certs/secrets/etcd-all-certs/etcd-peer-master-0.crt
    - name: ETCDCTL_KEY
      value: /etc/kubernetes/static-pod-certs/secrets/etcd-all-certs/etcd-peer-master-0.key
    - name: ETCD_CIPHER_SUITES
      value: TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256
    - {name: ETCD_DATA_DIR, value: /var/lib/etcd}
    - {name: ETCD_ELECTION_TIMEOUT, value: 2500}
    - {name: ETCD_ENABLE_PPROF, value: true}
    - {name: ETCD_HEARTBEAT_INTERVAL, value: '500'}
    - {name: ETCD_QUOTA_BACKEND_BYTES, value: 8589934592} # 8 GiB
    - {name: ETCD_SOCKET_REUSE_ADDRESS, value: "true"}
    - {name: ETCD_STATIC_POD_VERSION, value: 7}
    - {name: ETCD_TLS_MIN_VERSION, value: TLS1.2}
    - {name: ETCD_WARNING_APPLY_DURATION, value: 200ms}
    - {name: ETCD_WATCH_PROGRESS_NOTIFY_INTERVAL, value: 5s}
    - name: NODE_IP
      valueFrom:
        fieldRef:
          fieldPath: status.podIP
  volumes:
  - name: resource-dir
    hostPath:
      path: /etc/kubernetes/static-pod-resources/etcd-pod-7
  - name: data-dir
    hostPath:
      path: /var/lib/etcd
