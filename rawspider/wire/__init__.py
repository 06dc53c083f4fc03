"""HTTP/1.1 over raw sockets. Knows nothing of crawling."""
