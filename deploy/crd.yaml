apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: benchmarks.benchrun.dev
spec:
  group: benchrun.dev
  names:
    kind: Benchmark
    plural: benchmarks
    singular: benchmark
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.verdict
      name: Verdict
      type: string
    - jsonPath: .status.scenarios[0].requests
      name: Requests
      type: integer
    - jsonPath: .status.scenarios[0].errors
      name: Errors
      type: integer
    - jsonPath: .status.scenarios[0].ttftP99Ms
      name: TTFT-p99-ms
      type: number
    - jsonPath: .status.resultsURL
      name: Results
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A load test of an inference server, which benchrun runs once.
        properties:
          spec:
            description: One run of a load test, from one pod or many, with one verdict.
            properties:
              assertions:
                default: []
                description: Conditions such as `ttft.p99 < 500ms`, which are added to every scenario.
                items:
                  type: string
                type: array
              resources:
                description: The compute resources of each pod.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      description: >-
                        A whole number, or a string such as `500m`. It is passed on for Kubernetes to
                        check.
                      x-kubernetes-int-or-string: true
                    description: As in a container. A CPU limit throttles a worker, which shows as lag.
                    type: object
                  requests:
                    additionalProperties:
                      description: >-
                        A whole number, or a string such as `500m`. It is passed on for Kubernetes to
                        check.
                      x-kubernetes-int-or-string: true
                    description: As in a container.
                    type: object
                type: object
              results:
                description: Where the results go.
                properties:
                  allowMissingBaseline:
                    default: false
                    description: Skips assertions on a baseline that does not exist yet.
                    type: boolean
                  baseline:
                    description: The URL of the earlier run that `baseline.` refers to.
                    nullable: true
                    type: string
                  url:
                    description: An s3://, gs:// or az:// URL. Each run gets a folder of its own under it.
                    type: string
                required:
                - url
                type: object
              scenario:
                description: Scenarios in benchrun's language. Give this or `traffic`.
                nullable: true
                properties:
                  configMapKeyRef:
                    description: >-
                      A key that holds the text of a .bench file. It is read once, when the workers
                      are created.
                    nullable: true
                    properties:
                      key:
                        description: One of its keys.
                        type: string
                      name:
                        description: The name of an object in the same namespace.
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  inline:
                    description: The text of a .bench file.
                    nullable: true
                    type: string
                  params:
                    additionalProperties:
                      type: string
                    default: {}
                    description: Values for its params, as `--set` gives them.
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give either inline or configMapKeyRef
                  rule: has(self.inline) != has(self.configMapKeyRef)
              secretRefs:
                default: []
                description: "Secrets whose keys become the pods' environment: the bucket's settings, and what `env()` reads."
                items:
                  properties:
                    name:
                      description: The name of a Secret in the same namespace.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              server:
                description: >-
                  The server under test. With `scenario`, it acts as `--url`, `--backend` and
                  `--model` do.
                nullable: true
                properties:
                  apiKeySecretRef:
                    description: The API key, for `traffic`. A `scenario` reads its own with `env()`.
                    nullable: true
                    properties:
                      key:
                        description: One of its keys.
                        type: string
                      name:
                        description: The name of an object in the same namespace.
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  backend:
                    description: >-
                      The wire protocol, such as `openai-chat` or `tgi`. The default follows from
                      `modelType`.
                    nullable: true
                    type: string
                  endpoint:
                    description: A host name, which is reached over http, or a URL.
                    type: string
                  model:
                    description: The model to ask for. The default is the server's, if it lists just one.
                    nullable: true
                    type: string
                  modelType:
                    description: "`InstructionTuned` generates text and means `openai-chat`; `Diffusion` generates images and means `openai-images`."
                    enum:
                    - InstructionTuned
                    - Diffusion
                    - null
                    nullable: true
                    type: string
                  port:
                    description: Replaces the endpoint's port.
                    format: uint16
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                required:
                - endpoint
                type: object
              timeoutSeconds:
                description: >-
                  Ends the workers, and then the merge, after this long. Pulling images counts.
                  There is no limit by default.
                format: uint32
                maximum: 2147483647.0
                minimum: 1.0
                nullable: true
                type: integer
              traffic:
                description: The short form of a scenario. Give this or `scenario`.
                nullable: true
                properties:
                  dataset:
                    description: Where prompts come from. They are synthetic by default.
                    nullable: true
                    properties:
                      kind:
                        description: The kind of dataset, as in the language.
                        enum:
                        - Synthetic
                        - ShareGPT
                        - Sonnet
                        - File
                        type: string
                      path:
                        description: The file's URL in a bucket. Every kind but `Synthetic` needs one.
                        nullable: true
                        type: string
                    required:
                    - kind
                    type: object
                  imageSize:
                    description: The size of a diffusion model's images, such as `512x512`.
                    nullable: true
                    type: string
                  inputLength:
                    description: Tokens in a prompt. For `ShareGPT` and `File`, longer rows are left out.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  maxOutputLength:
                    description: >-
                      Tokens asked for in a reply. For `ShareGPT`, rows with longer replies are left
                      out.
                    format: uint32
                    maximum: 2147483647.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  requestRate:
                    description: Requests a second from all workers together, with Poisson arrivals.
                    format: double
                    type: number
                  spike:
                    description: >-
                      A period at another rate. With it, the stages are `before`, `spike` and
                      `after`; without it, `load`.
                    nullable: true
                    properties:
                      afterSeconds:
                        description: When it begins. The default is once half of the other prompts are due.
                        format: uint32
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      durationSeconds:
                        description: How long it lasts.
                        format: uint32
                        maximum: 2147483647.0
                        minimum: 1.0
                        type: integer
                      requestRate:
                        description: Requests a second during the spike.
                        format: double
                        type: number
                    required:
                    - durationSeconds
                    - requestRate
                    type: object
                  totalPrompts:
                    description: How many requests to send in all, those of the spike included.
                    format: uint32
                    maximum: 1000000000.0
                    minimum: 1.0
                    type: integer
                required:
                - requestRate
                - totalPrompts
                type: object
              workers:
                default: 1
                description: How many pods share the load. More pods do not send more.
                format: uint32
                maximum: 1000.0
                minimum: 1.0
                type: integer
            required:
            - results
            type: object
            x-kubernetes-validations:
            - message: a Benchmark runs once, so its spec cannot change; create another
              rule: self == oldSelf
            - message: give either scenario or traffic
              rule: has(self.scenario) != has(self.traffic)
            - message: traffic needs a server
              rule: has(self.server) || !has(self.traffic)
          status:
            nullable: true
            properties:
              conditions:
                default: []
                description: "`Finished` and `Passed`."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failedAssertions:
                description: The first assertions that did not pass.
                items:
                  properties:
                    assertion:
                      type: string
                    detail:
                      description: What was measured.
                      type: string
                    scenario:
                      type: string
                    verdict:
                      type: string
                  required:
                  - assertion
                  - detail
                  - scenario
                  - verdict
                  type: object
                type: array
              message:
                description: What it is waiting for, or what decided the verdict besides assertions.
                type: string
              phase:
                default: Pending
                description: "`Pending`, `Running`, `Merging`, then `Finished`."
                enum:
                - Pending
                - Running
                - Merging
                - Finished
                type: string
              resultsURL:
                description: The merged run, with `results.json` and `report.html`.
                nullable: true
                type: string
              scenarios:
                description: The headline metrics of the first scenarios. `results.json` has them all.
                items:
                  description: A metric with no data is left out.
                  properties:
                    errors:
                      format: uint64
                      minimum: 0.0
                      type: integer
                    latencyP99Ms:
                      format: double
                      nullable: true
                      type: number
                    name:
                      type: string
                    outputThroughput:
                      description: Output tokens a second.
                      format: double
                      nullable: true
                      type: number
                    requests:
                      format: uint64
                      minimum: 0.0
                      type: integer
                    simulated:
                      description: Whether its server was benchrun's own simulator.
                      type: boolean
                    throughput:
                      description: Successes a second.
                      format: double
                      nullable: true
                      type: number
                    tpotP99Ms:
                      format: double
                      nullable: true
                      type: number
                    ttftP99Ms:
                      format: double
                      nullable: true
                      type: number
                    verdict:
                      type: string
                  required:
                  - errors
                  - name
                  - requests
                  - simulated
                  - verdict
                  type: object
                type: array
              verdict:
                description: "`pass`, `fail`, `inconclusive` or `error`, once it has finished."
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Benchmark
        type: object
    served: true
    storage: true
    subresources:
      status: {}
