apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mindxtrain
resources:
  [namespace.yaml, rbac.yaml, volume.yaml, postgres.yaml, code.yaml, webserver.yaml, daemon.yaml, network.yaml, serving.yaml]
replicas:
  - {name: serving, count: 0}
configMapGenerator:
  - name: mindxtrain
    files: [settings/cluster.yaml, settings/dagster.yaml, settings/workspace.yaml]
patches:
  - path: dagster-process.yaml
    target: {kind: Deployment, name: code|webserver|daemon}
images:
  - name: mindxtrain
    newName: registry.example.com/mindxtrain
    newTag: control-plane
  - name: mindxtrain-training
    newName: registry.example.com/mindxtrain
    newTag: training
