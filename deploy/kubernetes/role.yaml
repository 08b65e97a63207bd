# The least that `fleet --kubernetes` and `network --kubernetes` need, for an account in a namespace of its own.
# To give it to a person, add them to the subjects of both bindings.
apiVersion: v1
kind: Namespace
metadata: {name: gpuproof}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpuproof, namespace: gpuproof}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpuproof, namespace: gpuproof}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  # Only events tell why a pod's volume or network can't be set up.
  - {apiGroups: [""], resources: [events], verbs: [watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpuproof, namespace: gpuproof}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpuproof}
subjects:
  - {kind: ServiceAccount, name: gpuproof, namespace: gpuproof}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpuproof}
rules:
  # `list` is only for label selectors.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpuproof}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpuproof}
subjects:
  - {kind: ServiceAccount, name: gpuproof, namespace: gpuproof}
