vcl 4.0;

import std;
include "backends.vcl";

sub vcl_recv {
    set req.backend_hint = pool.backend();
}
