# It needs a Secret with the bucket's settings:
#   kubectl create secret generic benchrun-bucket --from-literal=AWS_REGION=... \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
apiVersion: benchrun.dev/v1alpha1
kind: Benchmark
metadata:
  name: chat-spike
spec:
  server:
    endpoint: llm.default.svc
    port: 8000
    modelType: InstructionTuned
  traffic:
    requestRate: 10
    totalPrompts: 120
    inputLength: 128
    maxOutputLength: 16
    spike:
      requestRate: 30
      durationSeconds: 2
  assertions:
    - ttft.p95 < 5s
    - error_rate < 1%
  workers: 2
  secretRefs:
    - name: benchrun-bucket
  resources:
    requests:
      cpu: 1
      memory: 256Mi
  results:
    url: s3://benchmarks/chat
