
# Only what does no harm when it arrives twice. A request body cannot be sent again.
sub varnish_operator_retry {
    if (bereq.method ~ "^(GET|HEAD|OPTIONS|PUT|DELETE)$" && !bereq.http.Transfer-Encoding
        && (!bereq.http.Content-Length || bereq.http.Content-Length == "0")) {
        # Or the user's vcl_backend_fetch would edit what it has edited already.
        call varnish_operator_roll_back;
        return (retry);
    }
}
