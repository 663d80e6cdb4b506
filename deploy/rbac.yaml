# Only the code server, in which runs execute, has a token. It cannot read secrets, nodes or other namespaces.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mindxtrain-runs
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mindxtrain-runs
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mindxtrain-runs
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mindxtrain-runs}
subjects:
  - {kind: ServiceAccount, name: mindxtrain-runs}
