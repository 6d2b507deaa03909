
sub vcl_backend_response {
    varnish_operator.fetch_answered();
}

sub vcl_backend_error {
    if (varnish_operator.fetch_failed()) {
        call varnish_operator_retry;
    }
}
