# Boots both nodes from the layered image. IMAGE stands for its name, by digest. See docs/install.md.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 99-master-podman-etcd
  labels:
    machineconfiguration.openshift.io/role: master
spec:
  osImageURL: IMAGE
