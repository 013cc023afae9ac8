set -eu
role=$1 && shift
# Made aside and then renamed, so that an interrupted start leaves no half of a database.
if [ ! -d "$PGDATA" ]; then
  rm -rf "$DATA/new"
  if [ "$role" = primary ]; then
    initdb -D "$DATA/new" -U postgres --auth=scram-sha-256 --locale=C.UTF-8 --pwfile=<(printenv PGPASSWORD)
  else
    until pg_isready; do sleep 1; done
    pg_basebackup -D "$DATA/new" --checkpoint=fast
    touch "$DATA/new/standby.signal"
  fi
  mv "$DATA/new" "$PGDATA"
fi
chmod 700 "$PGDATA" # The kubelet opens it to the group on every mount.
printf 'hostssl %s all all scram-sha-256\n' all replication >"$PGDATA/pg_hba.conf"
# The last value of a setting wins. A replica finds the rest of its connection in the environment.
exec postgres -c listen_addresses='*' -c wal_keep_size=256MB -c password_encryption=scram-sha-256 "$@" \
  -c primary_conninfo=user=postgres -c ssl=on -c ssl_cert_file="$TLS/tls.crt" -c ssl_key_file="$TLS/tls.key"
