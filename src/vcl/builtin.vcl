vcl 4.1;

# No subroutine here decides what may be cached. Each runs on into Varnish's own, which keeps requests with
# cookies or credentials, and replies that are private, out of the cache.

import std;

include "backends.vcl";

sub vcl_recv {
    if (req.method == "GET" || req.method == "HEAD") {
        if (req.url == "/heartbeat") {
            return (synth(200));
        }
        if (req.url == "/liveness") {
            if (std.healthy(req.backend_hint)) {
                return (synth(200));
            }
            return (synth(503, "No healthy backend"));
        }
    }

    # An object past its own grace is served only after a fetch has failed. X-Varnish-Stale carries that
    # story across restarts: "refreshing", then "needed".
    if (req.restarts == 0) {
        unset req.http.X-Varnish-Stale;
    } else if (req.http.X-Varnish-Stale == "needed") {
        set req.grace = 1h;
        set req.hash_ignore_busy = false;
    }
}

sub vcl_hit {
    if (!req.http.X-Varnish-Stale && obj.http.X-Varnish-Grace
        && obj.ttl + std.duration(obj.http.X-Varnish-Grace, 0s) < 0s && std.healthy(req.backend_hint)) {
        set req.http.X-Varnish-Stale = "refreshing";
        set req.grace = 0s;
        # Or clients would wait in line for one failing fetch after another.
        set req.hash_ignore_busy = true;
        return (restart);
    }
}

sub vcl_backend_fetch {
    # With a copy at hand, no client waits long. If the backend is only slow, the background fetch gets its reply.
    if (bereq.http.X-Varnish-Stale == "refreshing") {
        set bereq.first_byte_timeout = 5s;
    }
}

sub vcl_backend_response {
    if (beresp.status >= 500 && !bereq.uncacheable && (bereq.is_bgfetch || bereq.http.X-Varnish-Stale)) {
        return (abandon);
    }

    # Only for what will be cached: a marker for an uncacheable reply would hold memory as long.
    unset beresp.http.X-Varnish-Grace;
    if (!bereq.uncacheable && beresp.ttl > 0s && beresp.grace < 1h
        && !beresp.http.Set-Cookie && beresp.http.Vary != "*" && beresp.http.Surrogate-Control !~ "(?i)no-store"
        && beresp.http.Cache-Control !~ "(?i)no-cache|no-store|private|must-revalidate|proxy-revalidate") {
        set beresp.http.X-Varnish-Grace = beresp.grace + "s";
        set beresp.grace = 1h;
    }
}

sub vcl_backend_error {
    if (bereq.is_bgfetch || bereq.http.X-Varnish-Stale) {
        return (abandon);
    }
}

sub vcl_synth {
    if (resp.status == 503 && req.http.X-Varnish-Stale == "refreshing") {
        set req.http.X-Varnish-Stale = "needed";
        return (restart);
    }
}

sub vcl_deliver {
    unset resp.http.X-Varnish-Grace;
    if (obj.hits > 0) {
        set resp.http.X-Varnish-Cache = "HIT";
    } else {
        set resp.http.X-Varnish-Cache = "MISS";
    }
}
