vcl 4.1;

# No subroutine here decides what may be cached. Each runs on into Varnish's own, which keeps requests with
# cookies or credentials, and replies that are private, out of the cache.

import purge;
import std;

include "backends.vcl";

# Leaves a regular expression from a client in X-Varnish-Pattern as one word, which a ban takes for nothing else.
sub invalidation_pattern {
    if (req.http.X-Varnish-Tags) {
        set req.http.X-Varnish-Pattern = regsuball(req.http.X-Varnish-Tags, "[^\w\s,|]", "\\\0");
        set req.http.X-Varnish-Pattern = regsuball(req.http.X-Varnish-Pattern, "^[\s,|]+|[\s,|]+$", "");
        set req.http.X-Varnish-Pattern = "(^|[\s,])(" + regsuball(req.http.X-Varnish-Pattern, "[\s,|]+", "|") + ")($|[\s,])";
    }
    set req.http.X-Varnish-Pattern = regsuball(req.http.X-Varnish-Pattern, "\\?[ \t]", "\\s");
    set req.http.X-Varnish-Pattern = regsuball(req.http.X-Varnish-Pattern, "\\?\x22", "\\x22");
}

# Every ban tests the object alone, so the lurker can work it off.
sub invalidation {
    unset req.http.X-Varnish-Tags;
    std.collect(req.http.Cache-Tags);
    std.collect(req.http.Purge-Cache-Tags);
    std.collect(req.http.xkey);
    set req.http.X-Varnish-Scope = "";
    if (req.http.X-Magento-Tags-Pattern) {
        set req.http.X-Varnish-Field = "X-Magento-Tags";
        set req.http.X-Varnish-Pattern = req.http.X-Magento-Tags-Pattern;
    } else if (req.http.ApiPlatform-Ban-Regex) {
        set req.http.X-Varnish-Field = "Cache-Tags";
        set req.http.X-Varnish-Pattern = req.http.ApiPlatform-Ban-Regex;
    } else if (req.http.X-Cache-Tags) {
        set req.http.X-Varnish-Field = "X-Cache-Tags";
        set req.http.X-Varnish-Pattern = req.http.X-Cache-Tags;
    } else if (req.http.Cache-Tags) {
        set req.http.X-Varnish-Field = "Cache-Tags";
        set req.http.X-Varnish-Tags = req.http.Cache-Tags;
    } else if (req.http.Purge-Cache-Tags) {
        set req.http.X-Varnish-Field = "Purge-Cache-Tags";
        set req.http.X-Varnish-Tags = req.http.Purge-Cache-Tags;
    } else if (req.http.xkey) {
        set req.http.X-Varnish-Field = "xkey";
        set req.http.X-Varnish-Tags = req.http.xkey;
    } else if (req.http.Varnish-Ban-TYPO3-Pid) {
        set req.http.X-Varnish-Field = "TYPO3-Pid";
        set req.http.X-Varnish-Tags = req.http.Varnish-Ban-TYPO3-Pid;
    } else if (req.http.X-Url || req.http.X-Host || req.http.Varnish-Ban-All) {
        set req.http.X-Varnish-Field = "X-Varnish-Url";
        set req.http.X-Varnish-Pattern = "(?:)" + req.http.X-Url;
        if (req.http.X-Host) {
            set req.http.X-Varnish-Scope = "&& obj.http.X-Varnish-Host ~ " + regsuball(req.http.X-Host, "[\s\x22]", ".");
        }
    } else if (req.http.X-Purge-Method == "regex") {
        set req.http.X-Varnish-Field = "X-Varnish-Url";
        set req.http.X-Varnish-Pattern = "^" + req.url;
        set req.http.X-Varnish-Scope = "&& obj.http.X-Varnish-Host == " + regsuball(std.tolower(req.http.Host), "[\s\x22]", ".");
    } else if (req.method == "BAN") {
        return (synth(400, "Say what to ban, as with X-Url or Cache-Tags"));
    } else if (req.http.Soft-Purge) {
        set req.http.Host = std.tolower(req.http.Host);
        set req.hash_always_miss = true;
        return (hash);
    } else {
        # As Varnish's own vcl_recv does for the requests that have filled the cache.
        set req.http.Host = std.tolower(req.http.Host);
        return (purge);
    }
    call invalidation_pattern;
    if (std.ban("obj.http." + req.http.X-Varnish-Field + " ~ " + req.http.X-Varnish-Pattern + " " + req.http.X-Varnish-Scope)) {
        return (synth(200, "Banned"));
    }
    return (synth(400, std.ban_error()));
}

sub vcl_recv {
    if (req.method == "PURGE" || req.method == "BAN") {
        if (local.socket != "invalidate") {
            return (synth(405, "Send it to the Service NAME-invalidate, which reaches every pod"));
        }
        call invalidation;
    }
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

sub vcl_miss {
    if (req.method == "PURGE") {
        purge.soft(0s);
        return (synth(200, "Expired"));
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

    # A ban sees only the first line of a header.
    std.collect(beresp.http.Cache-Tags, ",");
    std.collect(beresp.http.Purge-Cache-Tags, ",");
    std.collect(beresp.http.X-Cache-Tags, ",");
    std.collect(beresp.http.X-Magento-Tags, ",");
    std.collect(beresp.http.xkey, ",");
    set beresp.http.X-Varnish-Url = bereq.url;
    set beresp.http.X-Varnish-Host = bereq.http.Host;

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
    unset resp.http.X-Varnish-Url;
    unset resp.http.X-Varnish-Host;
    if (obj.hits > 0) {
        set resp.http.X-Varnish-Cache = "HIT";
    } else {
        set resp.http.X-Varnish-Cache = "MISS";
    }
}
