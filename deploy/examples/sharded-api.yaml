# A read-heavy API. The pods are one cache, so the API computes each reply once, however many pods there are.
apiVersion: v1
kind: ConfigMap
metadata:
  name: api-vcl
data:
  main.vcl: |
    vcl 4.1;
    import std;
    include "backends.vcl";

    sub vcl_recv {
        # One object, and so one owner, for each order of the parameters.
        set req.url = std.querysort(req.url);
        if (req.method == "PURGE") {
            if (local.socket != "invalidate") {
                return (synth(405, "Send it to the Service api-cache-invalidate"));
            }
            return (purge);
        }
    }

    sub vcl_backend_response {
        if (beresp.status == 404) {
            set beresp.ttl = 5s;
        }
    }
---
apiVersion: caching.ibm.com/v1alpha1
kind: VarnishCluster
metadata:
  name: api-cache
spec:
  replicas: 3
  sharding: {enabled: true}
  backend:
    selector: {app: web}
    port: http
    policy: LeastRequests
  service: {port: 80}
  vcl: {configMapName: api-vcl, entrypointFileName: main.vcl}
  invalidation:
    allowFrom:
      - selector: {app: importer}
  accessLog: {filter: RespStatus >= 400}
