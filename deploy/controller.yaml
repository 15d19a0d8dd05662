# Replace `benchrun:local`, in both places, with the image that you built from deploy/Dockerfile.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: benchrun-controller
  namespace: benchrun-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: benchrun-controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: benchrun-controller
    spec:
      serviceAccountName: benchrun-controller
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: controller
          image: benchrun:local
          command: [benchrun, kube, controller]
          args: ["--image=benchrun:local"]
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
            limits:
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
