# A CMS whose pages carry the header Cache-Tags. When content changes, the CMS sends
#   BAN http://cms-cache-invalidate/   with   Cache-Tags: node:7 node_list
apiVersion: v1
kind: ConfigMap
metadata:
  name: cms-vcl
data:
  main.vcl.tmpl: |
    vcl 4.1;
    import std;
    include "backends.vcl";

    sub vcl_recv {
        if (req.method == "BAN" || req.method == "PURGE") {
            if (local.socket != "invalidate") {
                return (synth(405, "Send it to the Service cms-cache-invalidate"));
            }
            if (req.method == "PURGE") {
                return (purge);
            }
            # Tags become part of a regular expression, so they may hold no sign that means something there.
            if (req.http.Cache-Tags !~ "^[\w:-]+([ |][\w:-]+)*$") {
                return (synth(400, "Give Cache-Tags"));
            }
            if (std.ban("obj.http.Cache-Tags ~ (^|\s)(" + regsuball(req.http.Cache-Tags, " ", "|") + ")(\s|$)")) {
                return (synth(200, "Banned"));
            }
            return (synth(500, std.ban_error()));
        }

        # Editors keep their cookies, and so pass. No other cookie changes a page.
        if (req.http.Cookie !~ {{ printf "(^|; *)%s" .Values.sessionCookie | quote }}) {
            unset req.http.Cookie;
        }
    }

    sub vcl_backend_response {
        # What the CMS will invalidate can stay for long, unless it has said otherwise.
        if (beresp.status == 200 && beresp.http.Cache-Tags && !beresp.http.Cache-Control) {
            set beresp.ttl = {{ .Values.taggedTtl | default "1d" }};
        }
    }

    sub vcl_deliver {
        unset resp.http.Cache-Tags;
    }
---
apiVersion: caching.ibm.com/v1alpha1
kind: VarnishCluster
metadata:
  name: cms-cache
spec:
  replicas: 3
  updateStrategy: {type: RollingUpdate}
  backend:
    selector: {app: web}
    port: http
  service: {port: 80}
  vcl:
    configMapName: cms-vcl
    entrypointFileName: main.vcl
    values: {sessionCookie: SESS}
  varnish:
    resources:
      limits: {memory: 512Mi}
  warming:
    urls: [http://www.example.com/]
