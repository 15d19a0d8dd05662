apiVersion: v1
kind: Namespace
metadata:
  name: benchrun-system
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: benchrun-controller
  namespace: benchrun-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: benchrun-controller
rules:
  - apiGroups: [benchrun.dev]
    resources: [benchmarks]
    verbs: [get, list, watch]
  - apiGroups: [benchrun.dev]
    resources: [benchmarks/status]
    verbs: [update]
  # `patch` ends a Job that a sidecar keeps running.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, patch]
  # The verdict is the termination message of the merge's pod.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # Only an event says why a Job's pods are refused, as by a ResourceQuota.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # For `spec.scenario.configMapKeyRef`.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: benchrun-controller
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: benchrun-controller
subjects:
  - kind: ServiceAccount
    name: benchrun-controller
    namespace: benchrun-system
---
# Bind this in a namespace to whoever may run benchmarks there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: benchrun-user
rules:
  - apiGroups: [benchrun.dev]
    resources: [benchmarks]
    verbs: [get, list, watch, create, patch, delete]
