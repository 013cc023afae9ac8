# PostgreSQL reads a renewed certificate only when told to.
cmp -s "$TLS/tls.crt" "$DATA/loaded.crt" || { cat "$TLS/tls.crt" >"$DATA/loaded.crt" && pg_ctl reload; }
PGHOSTADDR=127.0.0.1 pg_isready
