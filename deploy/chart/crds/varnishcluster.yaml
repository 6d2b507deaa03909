# Written by `varnish-operator crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: varnishclusters.caching.ibm.com
spec:
  group: caching.ibm.com
  names:
    kind: VarnishCluster
    plural: varnishclusters
    shortNames:
    - vc
    singular: varnishcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.readyReplicas
      name: Serving
      type: integer
    - jsonPath: .status.backends[0].ready
      name: Backends
      type: integer
    - jsonPath: .status.conditions[?(@.type=="VCLReady")].reason
      name: VCL
      type: string
    - jsonPath: .status.conditions[?(@.type=="PodsUpToDate")].status
      name: Up-to-date
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.vcl.revision
      name: Revision
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Varnish Cache in front of a set of pods
        properties:
          spec:
            description: A set of Varnish pods in front of a set of backend pods.
            properties:
              accessLog:
                description: A line per request on the stdout of the container varnish-controller.
                nullable: true
                properties:
                  filter:
                    description: A VSL query, such as RespStatus >= 500.
                    maxLength: 1024
                    pattern: ^[^\n\r]*$
                    type: string
                  format:
                    default: JSON
                    enum:
                    - JSON
                    - NCSA
                    type: string
                type: object
              affinity:
                description: Affinity of the cache pods.
                nullable: true
                properties:
                  nodeAffinity:
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            preference:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchFields:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                              type: object
                            weight:
                              format: int32
                              type: integer
                          required:
                          - preference
                          - weight
                          type: object
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
                        properties:
                          nodeSelectorTerms:
                            items:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchFields:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                              type: object
                            type: array
                        required:
                        - nodeSelectorTerms
                        type: object
                    type: object
                  podAffinity:
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            podAffinityTerm:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            weight:
                              format: int32
                              type: integer
                          required:
                          - podAffinityTerm
                          - weight
                          type: object
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            mismatchLabelKeys:
                              items:
                                type: string
                              type: array
                            namespaceSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            namespaces:
                              items:
                                type: string
                              type: array
                            topologyKey:
                              type: string
                          required:
                          - topologyKey
                          type: object
                        type: array
                    type: object
                  podAntiAffinity:
                    properties:
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            podAffinityTerm:
                              properties:
                                labelSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                matchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                mismatchLabelKeys:
                                  items:
                                    type: string
                                  type: array
                                namespaceSelector:
                                  properties:
                                    matchExpressions:
                                      items:
                                        properties:
                                          key:
                                            type: string
                                          operator:
                                            type: string
                                          values:
                                            items:
                                              type: string
                                            type: array
                                        required:
                                        - key
                                        - operator
                                        type: object
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                  type: object
                                namespaces:
                                  items:
                                    type: string
                                  type: array
                                topologyKey:
                                  type: string
                              required:
                              - topologyKey
                              type: object
                            weight:
                              format: int32
                              type: integer
                          required:
                          - podAffinityTerm
                          - weight
                          type: object
                        type: array
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          properties:
                            labelSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            matchLabelKeys:
                              items:
                                type: string
                              type: array
                            mismatchLabelKeys:
                              items:
                                type: string
                              type: array
                            namespaceSelector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            namespaces:
                              items:
                                type: string
                              type: array
                            topologyKey:
                              type: string
                          required:
                          - topologyKey
                          type: object
                        type: array
                    type: object
                type: object
              backend:
                description: "What Varnish fetches from: the group of backends named default."
                properties:
                  addresses:
                    description: The members are these addresses, and all those of these DNS names.
                    items:
                      properties:
                        host:
                          description: A DNS name, or an IPv4 or IPv6 address.
                          maxLength: 254
                          pattern: ^([A-Za-z0-9._-]+|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)$
                          type: string
                        port:
                          description: The group's if absent.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        weight:
                          description: Of each of its addresses; 1 if absent.
                          format: int32
                          maximum: 65535.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                      required:
                      - host
                      type: object
                    maxItems: 64
                    minItems: 1
                    type: array
                  betweenBytesTimeout:
                    description: In place of varnishd's between_bytes_timeout.
                    nullable: true
                    pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                    type: string
                  connectTimeout:
                    description: In place of varnishd's connect_timeout.
                    nullable: true
                    pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                    type: string
                  firstByteTimeout:
                    description: In place of varnishd's first_byte_timeout.
                    nullable: true
                    pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                    type: string
                  hashHeader:
                    description: "For the policy Hash: the request header that holds the key. Without it, the key is the URL."
                    nullable: true
                    pattern: ^[A-Za-z0-9_-]{1,64}$
                    type: string
                  hostHeader:
                    description: Replaces the Host header of every request to the group.
                    nullable: true
                    pattern: ^[A-Za-z0-9._-]{1,253}(:[0-9]{1,5})?$
                    type: string
                  maxConnections:
                    description: From one cache pod to one member. A member at the limit is passed over.
                    format: int32
                    minimum: 1.0
                    nullable: true
                    type: integer
                  namespaces:
                    description: Namespaces of the selector's pods; the cluster's own if absent.
                    items:
                      type: string
                    type: array
                  onlyReady:
                    description: >-
                      Leaves pods that are not ready out of .Backends in templates. They never get
                      traffic without a template.
                    type: boolean
                  policy:
                    description: >-
                      How a member is chosen; RoundRobin if absent. Fallback takes the first healthy
                      one.
                    enum:
                    - RoundRobin
                    - Random
                    - Hash
                    - LeastRequests
                    - Fallback
                    - null
                    nullable: true
                    type: string
                  port:
                    description: >-
                      A port number, or the name of a container's or the Service's port. A Service
                      with one port needs none.
                    maximum: 65535.0
                    minimum: 1.0
                    nullable: true
                    pattern: ^[0-9]*[a-z-][a-z0-9-]*$
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: give a number from 1 to 65535, without quotes, or the name of a port
                      rule: "type(self) == int ? self >= 1 && self <= 65535 : self.matches('[a-z]')"
                  probe:
                    description: >-
                      A health check by each cache pod, in place of the VCL's `probe default`. Two of
                      the last three decide.
                    nullable: true
                    properties:
                      expectedStatus:
                        description: 200 if absent.
                        format: int32
                        maximum: 999.0
                        minimum: 100.0
                        nullable: true
                        type: integer
                      interval:
                        description: 5s if absent.
                        nullable: true
                        pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                        type: string
                      path:
                        description: The path to GET; / if absent.
                        maxLength: 1024
                        nullable: true
                        pattern: ^/[!-~]*$
                        type: string
                      timeout:
                        description: 2s if absent.
                        nullable: true
                        pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                        type: string
                    type: object
                  retries:
                    description: >-
                      How often an idempotent fetch that got no reply is tried again, on another
                      member; 2 if absent.
                    format: int32
                    maximum: 3.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  selector:
                    additionalProperties:
                      type: string
                    description: The members are the pods with these labels.
                    nullable: true
                    type: object
                  service:
                    description: The members are those of a Service.
                    nullable: true
                    properties:
                      name:
                        description: >-
                          Name of the Service. Of an ExternalName, the members are the addresses of that
                          name.
                        maxLength: 63
                        pattern: ^[a-z0-9-]+$
                        type: string
                      namespace:
                        description: The cluster's own if absent.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9-]+$
                        type: string
                      useClusterIP:
                        description: The only member is the Service's own address, as a service mesh needs it.
                        type: boolean
                    required:
                    - name
                    type: object
                  slowStart:
                    description: The time over which a new member goes from a tenth of its share to all of it.
                    nullable: true
                    pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                    type: string
                  tls:
                    description: Speaks TLS to the members. It needs Varnish 9.
                    nullable: true
                    properties:
                      insecureSkipVerify:
                        description: Accepts any certificate.
                        nullable: true
                        type: boolean
                      serverName:
                        description: "The name that the certificate must have. Without it: hostHeader, or else the member's or Service's DNS name."
                        nullable: true
                        pattern: ^[A-Za-z0-9._-]{1,253}$
                        type: string
                    type: object
                  zoneBalancing:
                    description: Gives members in the cache pod's own zone more weight.
                    properties:
                      thresholds:
                        description: "For type thresholds: the entry with the lowest threshold at or above ratio x 100 applies, or else the highest."
                        items:
                          properties:
                            local:
                              description: Weight of backends in the cache pod's zone.
                              format: int64
                              minimum: 1.0
                              type: integer
                            remote:
                              description: Weight of the others.
                              format: int64
                              minimum: 1.0
                              type: integer
                            threshold:
                              description: A ratio, in percent.
                              format: int64
                              maximum: 100.0
                              minimum: 1.0
                              type: integer
                          required:
                          - local
                          - remote
                          - threshold
                          type: object
                        type: array
                      type:
                        default: disabled
                        description: >-
                          With ratio = local backends / mean backends per other zone, auto gives local
                          ones 10 x ratio and others 1.
                        enum:
                        - auto
                        - thresholds
                        - disabled
                        type: string
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give exactly one of selector, service and addresses
                  rule: "[has(self.selector), has(self.service), has(self.addresses)].exists_one(given, given)"
                - message: a selector needs a port, and namespaces need a selector
                  rule: "has(self.selector) ? has(self.port) : !has(self.namespaces)"
                - message: give each address a port, or the group a port number
                  rule: "!has(self.addresses) || has(self.port) && type(self.port) == int || self.addresses.all(a, has(a.port))"
                - message: hashHeader needs the policy Hash
                  rule: "!has(self.hashHeader) || has(self.policy) && self.policy == 'Hash'"
                - message: "pods have no name that a certificate could be checked for: give tls.serverName"
                  rule: "!has(self.tls) || !has(self.selector) || has(self.tls.serverName) || has(self.hostHeader) || has(self.tls.insecureSkipVerify) && self.tls.insecureSkipVerify"
              backends:
                description: More groups of backends, for your VCL to choose among.
                items:
                  properties:
                    addresses:
                      description: The members are these addresses, and all those of these DNS names.
                      items:
                        properties:
                          host:
                            description: A DNS name, or an IPv4 or IPv6 address.
                            maxLength: 254
                            pattern: ^([A-Za-z0-9._-]+|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)$
                            type: string
                          port:
                            description: The group's if absent.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                          weight:
                            description: Of each of its addresses; 1 if absent.
                            format: int32
                            maximum: 65535.0
                            minimum: 1.0
                            nullable: true
                            type: integer
                        required:
                        - host
                        type: object
                      maxItems: 64
                      minItems: 1
                      type: array
                    betweenBytesTimeout:
                      description: In place of varnishd's between_bytes_timeout.
                      nullable: true
                      pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                      type: string
                    connectTimeout:
                      description: In place of varnishd's connect_timeout.
                      nullable: true
                      pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                      type: string
                    firstByteTimeout:
                      description: In place of varnishd's first_byte_timeout.
                      nullable: true
                      pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                      type: string
                    hashHeader:
                      description: "For the policy Hash: the request header that holds the key. Without it, the key is the URL."
                      nullable: true
                      pattern: ^[A-Za-z0-9_-]{1,64}$
                      type: string
                    hostHeader:
                      description: Replaces the Host header of every request to the group.
                      nullable: true
                      pattern: ^[A-Za-z0-9._-]{1,253}(:[0-9]{1,5})?$
                      type: string
                    maxConnections:
                      description: From one cache pod to one member. A member at the limit is passed over.
                      format: int32
                      minimum: 1.0
                      nullable: true
                      type: integer
                    name:
                      description: VCL knows the group as group_NAME.backend(), and templates as .Groups.NAME.
                      maxLength: 20
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          use lowercase letters, digits and dashes, and start with a letter; default is
                          spec.backend
                        rule: self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$') && self != 'default'
                    namespaces:
                      description: Namespaces of the selector's pods; the cluster's own if absent.
                      items:
                        type: string
                      type: array
                    onlyReady:
                      description: >-
                        Leaves pods that are not ready out of .Backends in templates. They never get
                        traffic without a template.
                      type: boolean
                    policy:
                      description: >-
                        How a member is chosen; RoundRobin if absent. Fallback takes the first healthy
                        one.
                      enum:
                      - RoundRobin
                      - Random
                      - Hash
                      - LeastRequests
                      - Fallback
                      - null
                      nullable: true
                      type: string
                    port:
                      description: >-
                        A port number, or the name of a container's or the Service's port. A Service
                        with one port needs none.
                      maximum: 65535.0
                      minimum: 1.0
                      nullable: true
                      pattern: ^[0-9]*[a-z-][a-z0-9-]*$
                      x-kubernetes-int-or-string: true
                    probe:
                      description: >-
                        A health check by each cache pod, in place of the VCL's `probe default`. Two of
                        the last three decide.
                      nullable: true
                      properties:
                        expectedStatus:
                          description: 200 if absent.
                          format: int32
                          maximum: 999.0
                          minimum: 100.0
                          nullable: true
                          type: integer
                        interval:
                          description: 5s if absent.
                          nullable: true
                          pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                          type: string
                        path:
                          description: The path to GET; / if absent.
                          maxLength: 1024
                          nullable: true
                          pattern: ^/[!-~]*$
                          type: string
                        timeout:
                          description: 2s if absent.
                          nullable: true
                          pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                          type: string
                      type: object
                    retries:
                      description: >-
                        How often an idempotent fetch that got no reply is tried again, on another
                        member; 2 if absent.
                      format: int32
                      maximum: 3.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    selector:
                      additionalProperties:
                        type: string
                      description: The members are the pods with these labels.
                      nullable: true
                      type: object
                    service:
                      description: The members are those of a Service.
                      nullable: true
                      properties:
                        name:
                          description: >-
                            Name of the Service. Of an ExternalName, the members are the addresses of that
                            name.
                          maxLength: 63
                          pattern: ^[a-z0-9-]+$
                          type: string
                        namespace:
                          description: The cluster's own if absent.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9-]+$
                          type: string
                        useClusterIP:
                          description: The only member is the Service's own address, as a service mesh needs it.
                          type: boolean
                      required:
                      - name
                      type: object
                    slowStart:
                      description: The time over which a new member goes from a tenth of its share to all of it.
                      nullable: true
                      pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                      type: string
                    tls:
                      description: Speaks TLS to the members. It needs Varnish 9.
                      nullable: true
                      properties:
                        insecureSkipVerify:
                          description: Accepts any certificate.
                          nullable: true
                          type: boolean
                        serverName:
                          description: "The name that the certificate must have. Without it: hostHeader, or else the member's or Service's DNS name."
                          nullable: true
                          pattern: ^[A-Za-z0-9._-]{1,253}$
                          type: string
                      type: object
                    zoneBalancing:
                      description: Gives members in the cache pod's own zone more weight.
                      properties:
                        thresholds:
                          description: "For type thresholds: the entry with the lowest threshold at or above ratio x 100 applies, or else the highest."
                          items:
                            properties:
                              local:
                                description: Weight of backends in the cache pod's zone.
                                format: int64
                                minimum: 1.0
                                type: integer
                              remote:
                                description: Weight of the others.
                                format: int64
                                minimum: 1.0
                                type: integer
                              threshold:
                                description: A ratio, in percent.
                                format: int64
                                maximum: 100.0
                                minimum: 1.0
                                type: integer
                            required:
                            - local
                            - remote
                            - threshold
                            type: object
                          type: array
                        type:
                          default: disabled
                          description: >-
                            With ratio = local backends / mean backends per other zone, auto gives local
                            ones 10 x ratio and others 1.
                          enum:
                          - auto
                          - thresholds
                          - disabled
                          type: string
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of selector, service and addresses
                    rule: "[has(self.selector), has(self.service), has(self.addresses)].exists_one(given, given)"
                  - message: a selector needs a port, and namespaces need a selector
                    rule: "has(self.selector) ? has(self.port) : !has(self.namespaces)"
                  - message: give each address a port, or the group a port number
                    rule: "!has(self.addresses) || has(self.port) && type(self.port) == int || self.addresses.all(a, has(a.port))"
                  - message: hashHeader needs the policy Hash
                    rule: "!has(self.hashHeader) || has(self.policy) && self.policy == 'Hash'"
                  - message: "pods have no name that a certificate could be checked for: give tls.serverName"
                    rule: "!has(self.tls) || !has(self.selector) || has(self.tls.serverName) || has(self.hostHeader) || has(self.tls.insecureSkipVerify) && self.tls.insecureSkipVerify"
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              invalidation:
                description: The Service NAME-invalidate, which takes purges and bans to every pod.
                properties:
                  allowFrom:
                    description: Who may invalidate without the token, beside the cluster's backend pods.
                    items:
                      properties:
                        cidr:
                          description: Such as 10.1.0.0/16.
                          format: cidr
                          maxLength: 64
                          nullable: true
                          type: string
                        selector:
                          additionalProperties:
                            type: string
                          description: Labels of pods in the cluster's namespace.
                          nullable: true
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - message: give selector or cidr
                        rule: has(self.selector) != has(self.cidr)
                    maxItems: 32
                    type: array
                  methods:
                    description: Methods to deliver beside PURGE and BAN.
                    items:
                      maxLength: 32
                      pattern: ^[A-Z][A-Z_-]*$
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-validations:
                    - message: HTTP's own methods would reach your backends; use one such as URIBAN
                      rule: "!self.exists(m, m in ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS', 'TRACE', 'CONNECT', 'PRI'])"
                type: object
              listeners:
                description: More ports of varnishd, each in the Service.
                items:
                  properties:
                    name:
                      description: The name of its port, and local.socket in VCL.
                      maxLength: 15
                      pattern: ^[a-z](-?[a-z0-9])*$
                      type: string
                    nodePort:
                      description: Kubernetes picks one if this is absent.
                      format: int32
                      maximum: 65535.0
                      minimum: 1.0
                      nullable: true
                      type: integer
                    port:
                      description: Its port in the Service.
                      format: int32
                      maximum: 65535.0
                      minimum: 1.0
                      type: integer
                    protocol:
                      default: HTTP
                      description: HTTP2 and HTTPS turn HTTP/2 on, for every listener. HTTPS needs Varnish 9.
                      enum:
                      - HTTP
                      - HTTP2
                      - PROXY
                      - HTTPS
                      type: string
                    secretNames:
                      description: >-
                        Secrets of type kubernetes.io/tls. The first also serves clients that name no
                        host.
                      items:
                        maxLength: 253
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        type: string
                      maxItems: 16
                      minItems: 1
                      type: array
                  required:
                  - name
                  - port
                  type: object
                  x-kubernetes-validations:
                  - message: give secretNames for HTTPS, and only then
                    rule: (self.protocol == 'HTTPS') == has(self.secretNames)
                  - message: "that name is taken: varnish, metrics, ctrl-metrics, invalidate and a0 are the operator's"
                    rule: "!(self.name in ['varnish', 'metrics', 'ctrl-metrics', 'invalidate', 'a0'])"
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              logFormat:
                default: json
                description: Log format of the agent.
                enum:
                - json
                - console
                type: string
              logLevel:
                default: info
                description: Log level of the agent. dpanic, panic and fatal mean error.
                enum:
                - debug
                - info
                - warn
                - error
                - dpanic
                - panic
                - fatal
                type: string
              monitoring:
                description: Objects for Prometheus and Grafana.
                properties:
                  grafanaDashboard:
                    description: A ConfigMap with a Grafana dashboard.
                    nullable: true
                    properties:
                      datasourceName:
                        description: Name of the Prometheus data source in Grafana.
                        type: string
                      enabled:
                        default: false
                        type: boolean
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels by which Grafana finds it; grafana_dashboard=1 if absent.
                        type: object
                      namespace:
                        description: Where to create it; the cluster's namespace if empty.
                        type: string
                      title:
                        description: "\"Varnish (NAMESPACE/NAME)\" if empty."
                        type: string
                    required:
                    - datasourceName
                    type: object
                  prometheusServiceMonitor:
                    description: A ServiceMonitor for the Prometheus Operator.
                    nullable: true
                    properties:
                      enabled:
                        default: false
                        type: boolean
                      labels:
                        additionalProperties:
                          type: string
                        description: More labels, by which Prometheus selects it.
                        type: object
                      namespace:
                        description: Where to create it; the cluster's namespace if empty.
                        type: string
                      scrapeInterval:
                        description: A Prometheus duration; 30s if empty.
                        type: string
                    type: object
                type: object
              networkPolicy:
                description: Closes the admin, peer and metrics ports.
                properties:
                  adminFrom:
                    description: Who may reach the admin port, beside the cache pods.
                    items:
                      properties:
                        ipBlock:
                          properties:
                            cidr:
                              type: string
                            except:
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        podSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                      type: object
                    type: array
                  enabled:
                    default: false
                    type: boolean
                  metricsFrom:
                    description: Who may scrape; the pods of the cluster's namespace if absent.
                    items:
                      properties:
                        ipBlock:
                          properties:
                            cidr:
                              type: string
                            except:
                              items:
                                type: string
                              type: array
                          required:
                          - cidr
                          type: object
                        namespaceSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                        podSelector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              type: object
                          type: object
                      type: object
                    type: array
                type: object
              nodeSelector:
                additionalProperties:
                  type: string
                description: Labels that a cache pod's node must have.
                type: object
              podAnnotations:
                additionalProperties:
                  type: string
                description: Annotations for the cache pods.
                type: object
              podDisruptionBudget:
                description: A PodDisruptionBudget for the cache pods. Its selector is set for you.
                nullable: true
                properties:
                  maxUnavailable:
                    nullable: true
                    x-kubernetes-int-or-string: true
                  minAvailable:
                    nullable: true
                    x-kubernetes-int-or-string: true
                  selector:
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                  unhealthyPodEvictionPolicy:
                    type: string
                type: object
              podTemplate:
                description: "Laid over the cache pods' template, as by kubectl patch: containers, volumes and the like merge by name."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              priorityClassName:
                description: PriorityClass of the cache pods.
                type: string
              replicas:
                default: 1
                description: Number of cache pods.
                format: int32
                minimum: 0.0
                type: integer
              service:
                description: The Service that clients call.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the Service.
                    type: object
                  controllerMetricsNodePort:
                    description: >-
                      Node port for the agent's metrics. A LoadBalancer publishes them only if this
                      is set.
                    format: int32
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                  metricsNodePort:
                    description: >-
                      Node port for Varnish's metrics. A LoadBalancer publishes them only if this is
                      set.
                    format: int32
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                  metricsPort:
                    default: 9131
                    description: Port for Varnish's metrics.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  nodePort:
                    description: Node port for HTTP. Kubernetes picks one if this is 0 or absent.
                    format: int32
                    maximum: 65535.0
                    minimum: 0.0
                    type: integer
                  port:
                    description: Port for HTTP.
                    format: int32
                    maximum: 65535.0
                    minimum: 1.0
                    type: integer
                  type:
                    default: ClusterIP
                    description: Type of the Service.
                    enum:
                    - ClusterIP
                    - LoadBalancer
                    - NodePort
                    type: string
                required:
                - port
                type: object
              serviceTemplate:
                description: "Laid over that Service, as by kubectl patch: its metadata and spec."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              sharding:
                description: Makes the pods one cache.
                properties:
                  enabled:
                    default: false
                    description: >-
                      On a miss, a pod asks the one that owns the object, so each object is fetched
                      once. It needs live backends.
                    type: boolean
                type: object
              tolerations:
                description: Tolerations of the cache pods.
                items:
                  properties:
                    effect:
                      type: string
                    key:
                      type: string
                    operator:
                      type: string
                    tolerationSeconds:
                      format: int64
                      type: integer
                    value:
                      type: string
                  type: object
                type: array
              updateStrategy:
                default:
                  type: OnDelete
                description: >-
                  How cache pods are replaced after a change to them. A new pod starts with an
                  empty cache.
                properties:
                  delayedRollingUpdate:
                    description: Settings of DelayedRollingUpdate.
                    nullable: true
                    properties:
                      delaySeconds:
                        default: 60
                        description: Seconds from the start of one new pod to the deletion of the next old one.
                        format: int32
                        minimum: 1.0
                        type: integer
                    type: object
                  rollingUpdate:
                    description: Settings of RollingUpdate, as on a StatefulSet.
                    nullable: true
                    properties:
                      maxUnavailable:
                        nullable: true
                        x-kubernetes-int-or-string: true
                      partition:
                        format: int32
                        type: integer
                    type: object
                  type:
                    default: OnDelete
                    description: >-
                      OnDelete leaves it to you to delete pods. DelayedRollingUpdate waits between
                      pods, so that caches can fill.
                    enum:
                    - OnDelete
                    - RollingUpdate
                    - DelayedRollingUpdate
                    type: string
                type: object
              varnish:
                description: The Varnish container.
                properties:
                  admAuth:
                    description: >-
                      A Secret of your own for the admin port. If it or its key is missing or empty,
                      a value is generated.
                    nullable: true
                    properties:
                      key:
                        description: Key in the Secret; "secret" if absent.
                        nullable: true
                        pattern: ^[a-zA-Z0-9._-]+$
                        type: string
                      secretName:
                        description: Name of the Secret.
                        maxLength: 253
                        pattern: ^[a-z0-9.-]+$
                        type: string
                    required:
                    - secretName
                    type: object
                  args:
                    description: >-
                      More arguments for varnishd, such as ["-s", "malloc,1g", "-p",
                      "default_ttl=3600"].
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 256
                    type: array
                    x-kubernetes-validations:
                    - message: >-
                        give each flag and its value as items of their own, such as ["-p",
                        "default_ttl=3600"]
                      rule: >-
                        size(self) == 0 || ('\x00' +
                        self.join('\x00')).matches('^(\\x00-\\w(\\x00[^\\x00]*)?)*$')
                    - message: "remove -f, -F, -n, -S and -b: use spec.vcl, spec.backend and spec.varnish.admAuth instead"
                      rule: "!self.exists(a, a in ['-f', '-F', '-n', '-S', '-b'])"
                  controller:
                    description: "The agent. Only resources has an effect: the agent runs from the Varnish image."
                    properties:
                      image:
                        type: string
                      imagePullPolicy:
                        enum:
                        - Always
                        - Never
                        - IfNotPresent
                        - null
                        nullable: true
                        type: string
                      resources:
                        nullable: true
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                        type: object
                    type: object
                  envFrom:
                    description: Environment variables of the Varnish container, for std.getenv().
                    items:
                      properties:
                        configMapRef:
                          properties:
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - name
                          type: object
                        prefix:
                          type: string
                        secretRef:
                          properties:
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - name
                          type: object
                      type: object
                    type: array
                  extraInitContainers:
                    description: Init containers that run before Varnish starts.
                    items:
                      properties:
                        args:
                          items:
                            type: string
                          type: array
                        command:
                          items:
                            type: string
                          type: array
                        env:
                          items:
                            properties:
                              name:
                                type: string
                              value:
                                type: string
                              valueFrom:
                                properties:
                                  configMapKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                  fieldRef:
                                    properties:
                                      apiVersion:
                                        type: string
                                      fieldPath:
                                        type: string
                                    required:
                                    - fieldPath
                                    type: object
                                  fileKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      optional:
                                        type: boolean
                                      path:
                                        type: string
                                      volumeName:
                                        type: string
                                    required:
                                    - key
                                    - path
                                    - volumeName
                                    type: object
                                  resourceFieldRef:
                                    properties:
                                      containerName:
                                        type: string
                                      divisor:
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                  secretKeyRef:
                                    properties:
                                      key:
                                        type: string
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                type: object
                            required:
                            - name
                            type: object
                          type: array
                        envFrom:
                          items:
                            properties:
                              configMapRef:
                                properties:
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - name
                                type: object
                              prefix:
                                type: string
                              secretRef:
                                properties:
                                  name:
                                    type: string
                                  optional:
                                    type: boolean
                                required:
                                - name
                                type: object
                            type: object
                          type: array
                        image:
                          type: string
                        imagePullPolicy:
                          type: string
                        lifecycle:
                          properties:
                            postStart:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                sleep:
                                  properties:
                                    seconds:
                                      format: int64
                                      type: integer
                                  required:
                                  - seconds
                                  type: object
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                              type: object
                            preStop:
                              properties:
                                exec:
                                  properties:
                                    command:
                                      items:
                                        type: string
                                      type: array
                                  type: object
                                httpGet:
                                  properties:
                                    host:
                                      type: string
                                    httpHeaders:
                                      items:
                                        properties:
                                          name:
                                            type: string
                                          value:
                                            type: string
                                        required:
                                        - name
                                        - value
                                        type: object
                                      type: array
                                    path:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                    scheme:
                                      type: string
                                  required:
                                  - port
                                  type: object
                                sleep:
                                  properties:
                                    seconds:
                                      format: int64
                                      type: integer
                                  required:
                                  - seconds
                                  type: object
                                tcpSocket:
                                  properties:
                                    host:
                                      type: string
                                    port:
                                      x-kubernetes-int-or-string: true
                                  required:
                                  - port
                                  type: object
                              type: object
                            stopSignal:
                              type: string
                          type: object
                        livenessProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        name:
                          type: string
                        ports:
                          items:
                            properties:
                              containerPort:
                                format: int32
                                type: integer
                              hostIP:
                                type: string
                              hostPort:
                                format: int32
                                type: integer
                              name:
                                type: string
                              protocol:
                                type: string
                            required:
                            - containerPort
                            type: object
                          type: array
                        readinessProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        resizePolicy:
                          items:
                            properties:
                              resourceName:
                                type: string
                              restartPolicy:
                                type: string
                            required:
                            - resourceName
                            - restartPolicy
                            type: object
                          type: array
                        resources:
                          properties:
                            claims:
                              items:
                                properties:
                                  name:
                                    type: string
                                  request:
                                    type: string
                                required:
                                - name
                                type: object
                              type: array
                            limits:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                            requests:
                              additionalProperties:
                                x-kubernetes-int-or-string: true
                              type: object
                          type: object
                        restartPolicy:
                          type: string
                        restartPolicyRules:
                          items:
                            properties:
                              action:
                                type: string
                              exitCodes:
                                properties:
                                  operator:
                                    type: string
                                  values:
                                    items:
                                      format: int32
                                      type: integer
                                    type: array
                                required:
                                - operator
                                type: object
                            required:
                            - action
                            type: object
                          type: array
                        securityContext:
                          properties:
                            allowPrivilegeEscalation:
                              type: boolean
                            appArmorProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            capabilities:
                              properties:
                                add:
                                  items:
                                    type: string
                                  type: array
                                drop:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            privileged:
                              type: boolean
                            procMount:
                              type: string
                            readOnlyRootFilesystem:
                              type: boolean
                            runAsGroup:
                              format: int64
                              type: integer
                            runAsNonRoot:
                              type: boolean
                            runAsUser:
                              format: int64
                              type: integer
                            seLinuxOptions:
                              properties:
                                level:
                                  type: string
                                role:
                                  type: string
                                type:
                                  type: string
                                user:
                                  type: string
                              type: object
                            seccompProfile:
                              properties:
                                localhostProfile:
                                  type: string
                                type:
                                  type: string
                              required:
                              - type
                              type: object
                            windowsOptions:
                              properties:
                                gmsaCredentialSpec:
                                  type: string
                                gmsaCredentialSpecName:
                                  type: string
                                hostProcess:
                                  type: boolean
                                runAsUserName:
                                  type: string
                              type: object
                          type: object
                        startupProbe:
                          properties:
                            exec:
                              properties:
                                command:
                                  items:
                                    type: string
                                  type: array
                              type: object
                            failureThreshold:
                              format: int32
                              type: integer
                            grpc:
                              properties:
                                port:
                                  format: int32
                                  type: integer
                                service:
                                  type: string
                              required:
                              - port
                              type: object
                            httpGet:
                              properties:
                                host:
                                  type: string
                                httpHeaders:
                                  items:
                                    properties:
                                      name:
                                        type: string
                                      value:
                                        type: string
                                    required:
                                    - name
                                    - value
                                    type: object
                                  type: array
                                path:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                                scheme:
                                  type: string
                              required:
                              - port
                              type: object
                            initialDelaySeconds:
                              format: int32
                              type: integer
                            periodSeconds:
                              format: int32
                              type: integer
                            successThreshold:
                              format: int32
                              type: integer
                            tcpSocket:
                              properties:
                                host:
                                  type: string
                                port:
                                  x-kubernetes-int-or-string: true
                              required:
                              - port
                              type: object
                            terminationGracePeriodSeconds:
                              format: int64
                              type: integer
                            timeoutSeconds:
                              format: int32
                              type: integer
                          type: object
                        stdin:
                          type: boolean
                        stdinOnce:
                          type: boolean
                        terminationMessagePath:
                          type: string
                        terminationMessagePolicy:
                          type: string
                        tty:
                          type: boolean
                        volumeDevices:
                          items:
                            properties:
                              devicePath:
                                type: string
                              name:
                                type: string
                            required:
                            - devicePath
                            - name
                            type: object
                          type: array
                        volumeMounts:
                          items:
                            properties:
                              mountPath:
                                type: string
                              mountPropagation:
                                type: string
                              name:
                                type: string
                              readOnly:
                                type: boolean
                              recursiveReadOnly:
                                type: string
                              subPath:
                                type: string
                              subPathExpr:
                                type: string
                            required:
                            - mountPath
                            - name
                            type: object
                          type: array
                        workingDir:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  extraVolumeClaimTemplates:
                    description: >-
                      Volume claims for each cache pod. Kubernetes cannot change them on a running
                      StatefulSet.
                    items:
                      properties:
                        metadata:
                          properties:
                            annotations:
                              additionalProperties:
                                type: string
                              nullable: true
                              type: object
                            labels:
                              additionalProperties:
                                type: string
                              nullable: true
                              type: object
                            name:
                              nullable: true
                              type: string
                          type: object
                        spec:
                          properties:
                            accessModes:
                              items:
                                type: string
                              type: array
                            dataSource:
                              properties:
                                apiGroup:
                                  type: string
                                kind:
                                  type: string
                                name:
                                  type: string
                              required:
                              - kind
                              - name
                              type: object
                            dataSourceRef:
                              properties:
                                apiGroup:
                                  type: string
                                kind:
                                  type: string
                                name:
                                  type: string
                                namespace:
                                  type: string
                              required:
                              - kind
                              - name
                              type: object
                            resources:
                              properties:
                                limits:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                                requests:
                                  additionalProperties:
                                    x-kubernetes-int-or-string: true
                                  type: object
                              type: object
                            selector:
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  type: object
                              type: object
                            storageClassName:
                              type: string
                            volumeAttributesClassName:
                              type: string
                            volumeMode:
                              type: string
                            volumeName:
                              type: string
                          type: object
                      required:
                      - spec
                      type: object
                    type: array
                  extraVolumeMounts:
                    description: More mounts for the Varnish container.
                    items:
                      properties:
                        mountPath:
                          type: string
                        mountPropagation:
                          type: string
                        name:
                          type: string
                        readOnly:
                          type: boolean
                        recursiveReadOnly:
                          type: string
                        subPath:
                          type: string
                        subPathExpr:
                          type: string
                      required:
                      - mountPath
                      - name
                      type: object
                    type: array
                  extraVolumes:
                    description: More volumes for the pod.
                    items:
                      properties:
                        awsElasticBlockStore:
                          properties:
                            fsType:
                              type: string
                            partition:
                              format: int32
                              type: integer
                            readOnly:
                              type: boolean
                            volumeID:
                              type: string
                          required:
                          - volumeID
                          type: object
                        azureDisk:
                          properties:
                            cachingMode:
                              type: string
                            diskName:
                              type: string
                            diskURI:
                              type: string
                            fsType:
                              type: string
                            kind:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - diskName
                          - diskURI
                          type: object
                        azureFile:
                          properties:
                            readOnly:
                              type: boolean
                            secretName:
                              type: string
                            shareName:
                              type: string
                          required:
                          - secretName
                          - shareName
                          type: object
                        cephfs:
                          properties:
                            monitors:
                              items:
                                type: string
                              type: array
                            path:
                              type: string
                            readOnly:
                              type: boolean
                            secretFile:
                              type: string
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            user:
                              type: string
                          required:
                          - monitors
                          type: object
                        cinder:
                          properties:
                            fsType:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            volumeID:
                              type: string
                          required:
                          - volumeID
                          type: object
                        configMap:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            items:
                              items:
                                properties:
                                  key:
                                    type: string
                                  mode:
                                    format: int32
                                    type: integer
                                  path:
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              type: array
                            name:
                              type: string
                            optional:
                              type: boolean
                          required:
                          - name
                          type: object
                        csi:
                          properties:
                            driver:
                              type: string
                            fsType:
                              type: string
                            nodePublishSecretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            readOnly:
                              type: boolean
                            volumeAttributes:
                              additionalProperties:
                                type: string
                              type: object
                          required:
                          - driver
                          type: object
                        downwardAPI:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            items:
                              items:
                                properties:
                                  fieldRef:
                                    properties:
                                      apiVersion:
                                        type: string
                                      fieldPath:
                                        type: string
                                    required:
                                    - fieldPath
                                    type: object
                                  mode:
                                    format: int32
                                    type: integer
                                  path:
                                    type: string
                                  resourceFieldRef:
                                    properties:
                                      containerName:
                                        type: string
                                      divisor:
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                required:
                                - path
                                type: object
                              type: array
                          type: object
                        emptyDir:
                          properties:
                            medium:
                              type: string
                            sizeLimit:
                              nullable: true
                              x-kubernetes-int-or-string: true
                          type: object
                        ephemeral:
                          properties:
                            volumeClaimTemplate:
                              properties:
                                metadata:
                                  properties:
                                    annotations:
                                      additionalProperties:
                                        type: string
                                      type: object
                                    creationTimestamp:
                                      format: date-time
                                      type: string
                                    deletionGracePeriodSeconds:
                                      format: int64
                                      type: integer
                                    deletionTimestamp:
                                      format: date-time
                                      type: string
                                    finalizers:
                                      items:
                                        type: string
                                      type: array
                                    generateName:
                                      type: string
                                    generation:
                                      format: int64
                                      type: integer
                                    labels:
                                      additionalProperties:
                                        type: string
                                      type: object
                                    managedFields:
                                      items:
                                        properties:
                                          apiVersion:
                                            type: string
                                          fieldsType:
                                            type: string
                                          fieldsV1:
                                            type: object
                                          manager:
                                            type: string
                                          operation:
                                            type: string
                                          subresource:
                                            type: string
                                          time:
                                            format: date-time
                                            type: string
                                        type: object
                                      type: array
                                    name:
                                      type: string
                                    namespace:
                                      type: string
                                    ownerReferences:
                                      items:
                                        properties:
                                          apiVersion:
                                            type: string
                                          blockOwnerDeletion:
                                            type: boolean
                                          controller:
                                            type: boolean
                                          kind:
                                            type: string
                                          name:
                                            type: string
                                          uid:
                                            type: string
                                        required:
                                        - apiVersion
                                        - kind
                                        - name
                                        - uid
                                        type: object
                                      type: array
                                    resourceVersion:
                                      type: string
                                    selfLink:
                                      type: string
                                    uid:
                                      type: string
                                  type: object
                                spec:
                                  properties:
                                    accessModes:
                                      items:
                                        type: string
                                      type: array
                                    dataSource:
                                      properties:
                                        apiGroup:
                                          type: string
                                        kind:
                                          type: string
                                        name:
                                          type: string
                                      required:
                                      - kind
                                      - name
                                      type: object
                                    dataSourceRef:
                                      properties:
                                        apiGroup:
                                          type: string
                                        kind:
                                          type: string
                                        name:
                                          type: string
                                        namespace:
                                          type: string
                                      required:
                                      - kind
                                      - name
                                      type: object
                                    resources:
                                      properties:
                                        limits:
                                          additionalProperties:
                                            x-kubernetes-int-or-string: true
                                          type: object
                                        requests:
                                          additionalProperties:
                                            x-kubernetes-int-or-string: true
                                          type: object
                                      type: object
                                    selector:
                                      properties:
                                        matchExpressions:
                                          items:
                                            properties:
                                              key:
                                                type: string
                                              operator:
                                                type: string
                                              values:
                                                items:
                                                  type: string
                                                type: array
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          type: object
                                      type: object
                                    storageClassName:
                                      type: string
                                    volumeAttributesClassName:
                                      type: string
                                    volumeMode:
                                      type: string
                                    volumeName:
                                      type: string
                                  type: object
                              required:
                              - spec
                              type: object
                          type: object
                        fc:
                          properties:
                            fsType:
                              type: string
                            lun:
                              format: int32
                              type: integer
                            readOnly:
                              type: boolean
                            targetWWNs:
                              items:
                                type: string
                              type: array
                            wwids:
                              items:
                                type: string
                              type: array
                          type: object
                        flexVolume:
                          properties:
                            driver:
                              type: string
                            fsType:
                              type: string
                            options:
                              additionalProperties:
                                type: string
                              type: object
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                          required:
                          - driver
                          type: object
                        flocker:
                          properties:
                            datasetName:
                              type: string
                            datasetUUID:
                              type: string
                          type: object
                        gcePersistentDisk:
                          properties:
                            fsType:
                              type: string
                            partition:
                              format: int32
                              type: integer
                            pdName:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - pdName
                          type: object
                        gitRepo:
                          properties:
                            directory:
                              type: string
                            repository:
                              type: string
                            revision:
                              type: string
                          required:
                          - repository
                          type: object
                        glusterfs:
                          properties:
                            endpoints:
                              type: string
                            path:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - endpoints
                          - path
                          type: object
                        hostPath:
                          properties:
                            path:
                              type: string
                            type:
                              type: string
                          required:
                          - path
                          type: object
                        image:
                          properties:
                            pullPolicy:
                              type: string
                            reference:
                              type: string
                          type: object
                        iscsi:
                          properties:
                            chapAuthDiscovery:
                              type: boolean
                            chapAuthSession:
                              type: boolean
                            fsType:
                              type: string
                            initiatorName:
                              type: string
                            iqn:
                              type: string
                            iscsiInterface:
                              type: string
                            lun:
                              format: int32
                              type: integer
                            portals:
                              items:
                                type: string
                              type: array
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            targetPortal:
                              type: string
                          required:
                          - iqn
                          - lun
                          - targetPortal
                          type: object
                        name:
                          type: string
                        nfs:
                          properties:
                            path:
                              type: string
                            readOnly:
                              type: boolean
                            server:
                              type: string
                          required:
                          - path
                          - server
                          type: object
                        persistentVolumeClaim:
                          properties:
                            claimName:
                              type: string
                            readOnly:
                              type: boolean
                          required:
                          - claimName
                          type: object
                        photonPersistentDisk:
                          properties:
                            fsType:
                              type: string
                            pdID:
                              type: string
                          required:
                          - pdID
                          type: object
                        portworxVolume:
                          properties:
                            fsType:
                              type: string
                            readOnly:
                              type: boolean
                            volumeID:
                              type: string
                          required:
                          - volumeID
                          type: object
                        projected:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            sources:
                              items:
                                properties:
                                  clusterTrustBundle:
                                    properties:
                                      labelSelector:
                                        properties:
                                          matchExpressions:
                                            items:
                                              properties:
                                                key:
                                                  type: string
                                                operator:
                                                  type: string
                                                values:
                                                  items:
                                                    type: string
                                                  type: array
                                              required:
                                              - key
                                              - operator
                                              type: object
                                            type: array
                                          matchLabels:
                                            additionalProperties:
                                              type: string
                                            type: object
                                        type: object
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                      path:
                                        type: string
                                      signerName:
                                        type: string
                                    required:
                                    - path
                                    type: object
                                  configMap:
                                    properties:
                                      items:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                          required:
                                          - key
                                          - path
                                          type: object
                                        type: array
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  downwardAPI:
                                    properties:
                                      items:
                                        items:
                                          properties:
                                            fieldRef:
                                              properties:
                                                apiVersion:
                                                  type: string
                                                fieldPath:
                                                  type: string
                                              required:
                                              - fieldPath
                                              type: object
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                            resourceFieldRef:
                                              properties:
                                                containerName:
                                                  type: string
                                                divisor:
                                                  nullable: true
                                                  x-kubernetes-int-or-string: true
                                                resource:
                                                  type: string
                                              required:
                                              - resource
                                              type: object
                                          required:
                                          - path
                                          type: object
                                        type: array
                                    type: object
                                  podCertificate:
                                    properties:
                                      certificateChainPath:
                                        type: string
                                      credentialBundlePath:
                                        type: string
                                      keyPath:
                                        type: string
                                      keyType:
                                        type: string
                                      maxExpirationSeconds:
                                        format: int32
                                        type: integer
                                      signerName:
                                        type: string
                                      userAnnotations:
                                        additionalProperties:
                                          type: string
                                        type: object
                                    required:
                                    - keyType
                                    - signerName
                                    type: object
                                  secret:
                                    properties:
                                      items:
                                        items:
                                          properties:
                                            key:
                                              type: string
                                            mode:
                                              format: int32
                                              type: integer
                                            path:
                                              type: string
                                          required:
                                          - key
                                          - path
                                          type: object
                                        type: array
                                      name:
                                        type: string
                                      optional:
                                        type: boolean
                                    required:
                                    - name
                                    type: object
                                  serviceAccountToken:
                                    properties:
                                      audience:
                                        type: string
                                      expirationSeconds:
                                        format: int64
                                        type: integer
                                      path:
                                        type: string
                                    required:
                                    - path
                                    type: object
                                type: object
                              type: array
                          type: object
                        quobyte:
                          properties:
                            group:
                              type: string
                            readOnly:
                              type: boolean
                            registry:
                              type: string
                            tenant:
                              type: string
                            user:
                              type: string
                            volume:
                              type: string
                          required:
                          - registry
                          - volume
                          type: object
                        rbd:
                          properties:
                            fsType:
                              type: string
                            image:
                              type: string
                            keyring:
                              type: string
                            monitors:
                              items:
                                type: string
                              type: array
                            pool:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            user:
                              type: string
                          required:
                          - image
                          - monitors
                          type: object
                        scaleIO:
                          properties:
                            fsType:
                              type: string
                            gateway:
                              type: string
                            protectionDomain:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            sslEnabled:
                              type: boolean
                            storageMode:
                              type: string
                            storagePool:
                              type: string
                            system:
                              type: string
                            volumeName:
                              type: string
                          required:
                          - gateway
                          - secretRef
                          - system
                          type: object
                        secret:
                          properties:
                            defaultMode:
                              format: int32
                              type: integer
                            items:
                              items:
                                properties:
                                  key:
                                    type: string
                                  mode:
                                    format: int32
                                    type: integer
                                  path:
                                    type: string
                                required:
                                - key
                                - path
                                type: object
                              type: array
                            optional:
                              type: boolean
                            secretName:
                              type: string
                          type: object
                        storageos:
                          properties:
                            fsType:
                              type: string
                            readOnly:
                              type: boolean
                            secretRef:
                              properties:
                                name:
                                  type: string
                              required:
                              - name
                              type: object
                            volumeName:
                              type: string
                            volumeNamespace:
                              type: string
                          type: object
                        vsphereVolume:
                          properties:
                            fsType:
                              type: string
                            storagePolicyID:
                              type: string
                            storagePolicyName:
                              type: string
                            volumePath:
                              type: string
                          required:
                          - volumePath
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  image:
                    description: >-
                      Any image with varnishd and varnishstat. Without it, the cluster keeps the
                      default that it started with.
                    type: string
                  imagePullPolicy:
                    description: Pull policy of the image. Without it, Kubernetes decides.
                    enum:
                    - Always
                    - Never
                    - IfNotPresent
                    - null
                    nullable: true
                    type: string
                  imagePullSecret:
                    description: Name of the Secret for pulling the pod's images.
                    type: string
                  metricsExporter:
                    description: "Has no effect: the agent serves the metrics."
                    properties:
                      image:
                        type: string
                      imagePullPolicy:
                        enum:
                        - Always
                        - Never
                        - IfNotPresent
                        - null
                        nullable: true
                        type: string
                      resources:
                        nullable: true
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                        type: object
                    type: object
                  resources:
                    description: >-
                      Resources of the Varnish container. With a memory limit and no -s, the cache is
                      sized from the limit.
                    nullable: true
                    properties:
                      claims:
                        items:
                          properties:
                            name:
                              type: string
                            request:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                    type: object
                type: object
              vcl:
                description: Your own VCL. Without it, the built-in VCL runs.
                nullable: true
                properties:
                  configMapName:
                    description: A ConfigMap with one file per key. Keys that end in .tmpl are Go templates.
                    maxLength: 253
                    pattern: ^[a-z0-9.-]+$
                    type: string
                  entrypointFileName:
                    description: The file that Varnish loads, without .tmpl.
                    pattern: ^.+\.vcl$
                    type: string
                  rollout:
                    description: How an edit reaches the pods. One pod always tries it first.
                    properties:
                      guard:
                        default:
                          enabled: true
                          minRequests: 20
                          requireTraffic: false
                          seconds: 5
                          tolerancePercent: 5
                        description: Takes a revision back if it fails more requests than the last good one.
                        properties:
                          enabled:
                            default: true
                            type: boolean
                          minRequests:
                            default: 20
                            description: With fewer requests to a pod, there is too little traffic to judge.
                            format: int32
                            maximum: 1000000.0
                            minimum: 1.0
                            type: integer
                          requireTraffic:
                            default: false
                            description: >-
                              Waits for minRequests. Otherwise the rollout goes on after too little traffic,
                              unless some of that failed.
                            type: boolean
                          seconds:
                            default: 5
                            description: How long a pod is watched before the rollout goes on.
                            format: uint16
                            maximum: 3600.0
                            minimum: 1.0
                            type: integer
                          tolerancePercent:
                            default: 5
                            description: By how many points the share of failed requests may rise.
                            format: uint8
                            maximum: 99.0
                            minimum: 0.0
                            type: integer
                        type: object
                      steps:
                        description: Stages between the first pod and all pods. The guard watches each.
                        items:
                          properties:
                            pause:
                              description: How long to stay at this step once the guard has passed it.
                              nullable: true
                              pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                              type: string
                            pods:
                              description: "How many pods run the revision in this step, the earlier ones included: a number, or a share such as 25%."
                              minimum: 1.0
                              pattern: ^([1-9][0-9]?|100)%$
                              x-kubernetes-int-or-string: true
                            untilPromoted:
                              description: Stays at this step until the revision is promoted.
                              type: boolean
                          required:
                          - pods
                          type: object
                        maxItems: 16
                        type: array
                    type: object
                  secrets:
                    additionalProperties:
                      maxLength: 253
                      pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                      type: string
                    description: "Names of Secrets, each under a name of your choice: templates see .Secrets.NAME.KEY."
                    maxProperties: 16
                    type: object
                  values:
                    description: Any data, up to 128 KiB, which templates see as .Values.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - configMapName
                - entrypointFileName
                type: object
              warming:
                description: What a new pod fetches before it turns Ready.
                nullable: true
                properties:
                  deadline:
                    description: Then the pod turns Ready all the same; 1m if absent.
                    nullable: true
                    pattern: ^[1-9][0-9]{0,5}(ms|s|m|h)$
                    type: string
                  urls:
                    description: >-
                      Such as http://shop.example/cart. The pod asks itself for the path, with that
                      Host.
                    items:
                      maxLength: 512
                      pattern: ^https?://[^/ ]+(/[!-~]*)?$
                      type: string
                    maxItems: 1000
                    type: array
                required:
                - urls
                type: object
            required:
            - backend
            - service
            type: object
          status:
            description: What the operator has found.
            nullable: true
            properties:
              admAuthChecked:
                description: Identifies the version of the admAuth Secret that was last seen to hold a value.
                type: string
              backends:
                description: Members of each backend group.
                items:
                  properties:
                    message:
                      description: Why no member is ready.
                      type: string
                    name:
                      type: string
                    ready:
                      format: int32
                      type: integer
                    total:
                      format: int32
                      type: integer
                  required:
                  - name
                  - ready
                  - total
                  type: object
                type: array
              conditions:
                description: >-
                  Ready, VCLReady, BackendsReady and PodsUpToDate; with spec.listeners,
                  ListenersReady.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              defaultImage:
                description: >-
                  The image that runs while spec.varnish.image is empty. It stays when the
                  operator's default changes.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              readyReplicas:
                default: 0
                description: Number of cache pods that serve.
                format: int32
                type: integer
              replicas:
                default: 0
                description: Number of cache pods.
                format: int32
                type: integer
              varnishArgs:
                description: The arguments of varnishd in new pods.
                type: string
              varnishPodsSelector:
                description: Label selector of the cache pods.
                type: string
              vcl:
                properties:
                  availability:
                    description: How many pods run what the ConfigMap holds now, and how many something older.
                    type: string
                  configMapVersion:
                    description: The ConfigMap's resourceVersion.
                    type: string
                  revision:
                    description: The last good revision, which pods run unless they are trying a newer one.
                    type: string
                  revisions:
                    description: The revisions that are kept, newest first.
                    items:
                      properties:
                        created:
                          description: When the operator first read it.
                          type: string
                        id:
                          type: string
                        pods:
                          description: How many pods run it.
                          format: int32
                          type: integer
                        state:
                          description: Current, RollingOut, Rejected, RolledBack, Aborted, Undone or Earlier.
                          type: string
                        version:
                          description: The ConfigMap's annotation VCLVersion.
                          nullable: true
                          type: string
                      required:
                      - id
                      - pods
                      - state
                      type: object
                    type: array
                  version:
                    description: The ConfigMap's annotation VCLVersion.
                    nullable: true
                    type: string
                type: object
              warnings:
                description: What needs a look but does not stop the cache.
                items:
                  description: Something that a user should hear of. It also becomes an Event.
                  properties:
                    message:
                      type: string
                    reason:
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
            type: object
        required:
        - spec
        title: VarnishCluster
        type: object
        x-kubernetes-validations:
        - message: "the name becomes part of Service and pod names: use at most 44 lowercase letters, digits and dashes, and start with a letter"
          optionalOldSelf: true
          rule: >-
            oldSelf.hasValue() ||
            self.metadata.name.matches('^[a-z]([-a-z0-9]{0,42}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.varnishPodsSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
