# Where GPU stages run. docs/kubernetes.md lists every key.
namespace: mindxtrain
image: registry.example.com/mindxtrain:training
volume_claim: mindxtrain-store
mount_path: /data
node_selector: {accelerator: mi300x}
run_as_user: 1000
# The nodes' video and render groups, which own /dev/kfd and /dev/dri: `getent group video render`.
supplemental_groups: [44, 109]
secrets:
  HF_TOKEN: {name: mindxtrain-hub, key: token, optional: true}
