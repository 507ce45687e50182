"""The client of an export, and the HTTP server of `mtree serve`."""
