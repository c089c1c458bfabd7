"""Web Bot Auth: sign each request, so that a site can tell who is asking."""
