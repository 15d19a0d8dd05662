apiVersion: batch/v1
kind: Job
metadata:
  name: chat-spike-one-workers
  labels:
    app.kubernetes.io/managed-by: benchrun
    benchrun.dev/benchmark: chat-spike
    benchrun.dev/role: worker
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/managed-by: benchrun
        benchrun.dev/benchmark: chat-spike
        benchrun.dev/role: worker
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: worker
        image: benchrun:local
        command:
        - benchrun
        - kube
        - worker
        args:
        - --results=s3://benchmarks/chat/chat-spike-one
        - --workers=2
        - --url=http://llm.default.svc:8000/
        - --backend=openai-chat
        envFrom:
        - secretRef:
            name: benchrun-bucket
        resources:
          requests:
            cpu: 1
            memory: 256Mi
        workingDir: /tmp
        volumeMounts:
        - name: scratch
          mountPath: /tmp
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        env:
        - name: BENCHRUN_SCENARIO
          value: |
            scenario "benchmark" {
              assert ttft.p95 < 5s
              assert error_rate < 1%
              dataset synthetic { input_tokens = 128; output_tokens = 16 }
              requests = 120
              stage before { rate = 10; duration = 3s; requests = 60 }
              stage spike { rate = 30; duration = 2s }
              stage after { rate = 10; requests = 120 }
            }
      volumes:
      - name: scratch
        emptyDir: {}
  completionMode: Indexed
  completions: 2
  parallelism: 2
  podReplacementPolicy: Failed
---
apiVersion: batch/v1
kind: Job
metadata:
  name: chat-spike-one-merge
  labels:
    app.kubernetes.io/managed-by: benchrun
    benchrun.dev/benchmark: chat-spike
    benchrun.dev/role: merge
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/managed-by: benchrun
        benchrun.dev/benchmark: chat-spike
        benchrun.dev/role: merge
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: merge
        image: benchrun:local
        command:
        - benchrun
        - kube
        - merge
        args:
        - --results=s3://benchmarks/chat/chat-spike-one
        - --workers=2
        - --outcome=/dev/termination-log
        - --wait
        envFrom:
        - secretRef:
            name: benchrun-bucket
        resources:
          requests:
            cpu: 1
            memory: 256Mi
        workingDir: /tmp
        volumeMounts:
        - name: scratch
          mountPath: /tmp
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
      volumes:
      - name: scratch
        emptyDir: {}
  podFailurePolicy:
    rules:
    - action: Ignore
      onPodConditions:
      - type: DisruptionTarget
        status: "True"
