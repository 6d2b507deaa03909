
sub vcl_backend_response {
    varnish_operator.fetch_answered();
}

sub varnish_operator_roll_back {
    varnish_operator.roll_back_fetch();
}

sub vcl_backend_error {
    if (varnish_operator.fetch_failed()) {
        call varnish_operator_retry;
    }
}
