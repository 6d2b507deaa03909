# Two cache pods with the built-in VCL, in front of two sample web servers.
apiVersion: caching.ibm.com/v1alpha1
kind: VarnishCluster
metadata:
  name: cache
spec:
  replicas: 2
  backend:
    selector: {app: web, serving: "yes"}
    port: http
  service:
    port: 80
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, serving: "yes"}
    spec:
      terminationGracePeriodSeconds: 2
      containers:
        - name: web
          image: busybox:1.37
          command: [sh, -c, 'echo "Hello from $(hostname)" >/tmp/index.html && exec httpd -f -p 8080 -h /tmp']
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
            periodSeconds: 1
