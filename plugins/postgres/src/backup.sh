set -euo pipefail
# With the passwords, a restore would lock the next database out of itself.
pg_dumpall --no-role-passwords | gzip >"$DATA/partial"
sync "$DATA/partial"
mv "$DATA/partial" "$DATA/backup.sql.gz"
