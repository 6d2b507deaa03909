# Every field of the spec, as a user of the Go operator may have it.
spec:
  replicas: 2
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {partition: 1}
    delayedRollingUpdate: {delaySeconds: 30}
  varnish:
    image: example.com:5000/varnish:7
    imagePullPolicy: Always
    imagePullSecret: pull
    resources: {limits: {cpu: 1, memory: 1024Mi}, requests: {cpu: "0.5"}}
    args: [-s, "malloc,64m", -p, default_ttl=3600, -T, "127.0.0.1:1", -a, ":8080,PROXY"]
    admAuth: {secretName: admin, key: token}
    controller: {image: controller, imagePullPolicy: Never, resources: {requests: {memory: 32Mi}}}
    metricsExporter: {image: exporter, imagePullPolicy: Never, resources: {requests: {memory: 32Mi}}}
    envFrom: [{prefix: SHOP_, configMapRef: {name: settings, optional: false}}]
    extraInitContainers:
      - name: prepare
        image: busybox
        env: [{name: EMPTY, value: ""}]
        volumeMounts: [{name: storage, mountPath: /data}]
    extraVolumeClaimTemplates:
      - metadata: {name: storage, labels: {a: b}, annotations: {c: d}}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}
    extraVolumes: [{name: scratch, emptyDir: {sizeLimit: 0.5Gi}}]
    extraVolumeMounts: [{name: scratch, mountPath: /scratch, readOnly: false}]
  vcl: {configMapName: vcl, entrypointFileName: main.vcl}
  backend:
    selector: {app: web}
    port: 8080
    onlyReady: true
    zoneBalancing: {type: thresholds, thresholds: [{threshold: 100, local: 9, remote: 1}]}
  service:
    type: NodePort
    port: 80
    metricsPort: 9000
    nodePort: 30011
    metricsNodePort: 30012
    controllerMetricsNodePort: 30013
    annotations: {a: b}
  podDisruptionBudget: {minAvailable: 50%}
  nodeSelector: {disk: ssd}
  podAnnotations: {a: b}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {varnish-owner: cache}}}
  tolerations: [{key: cache, operator: Exists}]
  priorityClassName: system-cluster-critical
  monitoring:
    prometheusServiceMonitor: {enabled: false, namespace: "", labels: {a: b}, scrapeInterval: 10s}
    grafanaDashboard: {enabled: true, title: Shop, namespace: "", labels: {a: b}, datasourceName: Prometheus}
  logLevel: dpanic
  logFormat: console
