"""What a body means: content codings, charsets, links and sitemaps. No I/O."""
