parents:
  Postgres default/shop: Ready
writes:
- create Secret default/shop-ca
- create Secret default/shop-password
- create Secret default/shop-tls
- create Service default/shop
- create Service default/shop-replicas
- create PersistentVolumeClaim default/shop-0
- create PersistentVolumeClaim default/shop-1
- create StatefulSet default/shop-1
- create StatefulSet default/shop-0
- create Job default/shop-migration
objects:
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: shop-0
    namespace: default
  spec:
    podManagementPolicy: Parallel
    replicas: 1
    selector:
      matchLabels:
        postgres.windlass.dev/member: shop-0
        postgres.windlass.dev/name: shop
        postgres.windlass.dev/role: primary
    serviceName: shop
    template:
      metadata:
        labels:
          postgres.windlass.dev/member: shop-0
          postgres.windlass.dev/name: shop
          postgres.windlass.dev/role: primary
      spec:
        automountServiceAccountToken: false
        containers:
        - command:
          - bash
          - -c
          - |
            set -eu
            role=$$1 && shift
            # Made aside and then renamed, so that an interrupted start leaves no half of a database.
            if [ ! -d "$$PGDATA" ]; then
              rm -rf "$$DATA/new"
              if [ "$$role" = primary ]; then
                initdb -D "$$DATA/new" -U postgres --auth=scram-sha-256 --locale=C.UTF-8 --pwfile=<(printenv PGPASSWORD)
              else
                until pg_isready; do sleep 1; done
                pg_basebackup -D "$$DATA/new" --checkpoint=fast
                touch "$$DATA/new/standby.signal"
              fi
              mv "$$DATA/new" "$$PGDATA"
            fi
            chmod 700 "$$PGDATA" # The kubelet opens it to the group on every mount.
            printf 'hostssl %s all all scram-sha-256\n' all replication >"$$PGDATA/pg_hba.conf"
            # The last value of a setting wins. A replica finds the rest of its connection in the environment.
            exec postgres -c listen_addresses='*' -c wal_keep_size=256MB -c password_encryption=scram-sha-256 "$$@" \
              -c primary_conninfo=user=postgres -c ssl=on -c ssl_cert_file="$$TLS/tls.crt" -c ssl_key_file="$$TLS/tls.key"
          - serve
          - primary
          env:
          - name: PGHOST
            value: shop
          - name: PGUSER
            value: postgres
          - name: PGPASSWORD
            valueFrom:
              secretKeyRef:
                key: password
                name: shop-password
          - name: PGSSLMODE
            value: verify-full
          - name: PGSSLROOTCERT
            value: /tls/ca.crt
          - name: PGDATA
            value: /data/postgres
          - name: DATA
            value: /data
          - name: TLS
            value: /tls
          image: postgres:17.5
          name: postgres
          readinessProbe:
            exec:
              command:
              - bash
              - -c
              - |
                # PostgreSQL reads a renewed certificate only when told to.
                cmp -s "$TLS/tls.crt" "$DATA/loaded.crt" || { cat "$TLS/tls.crt" >"$DATA/loaded.crt" && pg_ctl reload; }
                PGHOSTADDR=127.0.0.1 pg_isready
            timeoutSeconds: 5
          volumeMounts:
          - mountPath: /data
            name: data
          - mountPath: /tls
            name: tls
        enableServiceLinks: false
        securityContext:
          fsGroup: 999
          runAsGroup: 999
          runAsUser: 999
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: shop-0
        - name: tls
          secret:
            defaultMode: 416
            secretName: shop-tls
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: shop-1
    namespace: default
  spec:
    podManagementPolicy: Parallel
    replicas: 1
    selector:
      matchLabels:
        postgres.windlass.dev/member: shop-1
        postgres.windlass.dev/name: shop
        postgres.windlass.dev/role: replica
    serviceName: shop
    template:
      metadata:
        labels:
          postgres.windlass.dev/member: shop-1
          postgres.windlass.dev/name: shop
          postgres.windlass.dev/role: replica
      spec:
        automountServiceAccountToken: false
        containers:
        - command:
          - bash
          - -c
          - |
            set -eu
            role=$$1 && shift
            # Made aside and then renamed, so that an interrupted start leaves no half of a database.
            if [ ! -d "$$PGDATA" ]; then
              rm -rf "$$DATA/new"
              if [ "$$role" = primary ]; then
                initdb -D "$$DATA/new" -U postgres --auth=scram-sha-256 --locale=C.UTF-8 --pwfile=<(printenv PGPASSWORD)
              else
                until pg_isready; do sleep 1; done
                pg_basebackup -D "$$DATA/new" --checkpoint=fast
                touch "$$DATA/new/standby.signal"
              fi
              mv "$$DATA/new" "$$PGDATA"
            fi
            chmod 700 "$$PGDATA" # The kubelet opens it to the group on every mount.
            printf 'hostssl %s all all scram-sha-256\n' all replication >"$$PGDATA/pg_hba.conf"
            # The last value of a setting wins. A replica finds the rest of its connection in the environment.
            exec postgres -c listen_addresses='*' -c wal_keep_size=256MB -c password_encryption=scram-sha-256 "$$@" \
              -c primary_conninfo=user=postgres -c ssl=on -c ssl_cert_file="$$TLS/tls.crt" -c ssl_key_file="$$TLS/tls.key"
          - serve
          - replica
          env:
          - name: PGHOST
            value: shop
          - name: PGUSER
            value: postgres
          - name: PGPASSWORD
            valueFrom:
              secretKeyRef:
                key: password
                name: shop-password
          - name: PGSSLMODE
            value: verify-full
          - name: PGSSLROOTCERT
            value: /tls/ca.crt
          - name: PGDATA
            value: /data/postgres
          - name: DATA
            value: /data
          - name: TLS
            value: /tls
          image: postgres:17.5
          name: postgres
          readinessProbe:
            exec:
              command:
              - bash
              - -c
              - |
                # PostgreSQL reads a renewed certificate only when told to.
                cmp -s "$TLS/tls.crt" "$DATA/loaded.crt" || { cat "$TLS/tls.crt" >"$DATA/loaded.crt" && pg_ctl reload; }
                PGHOSTADDR=127.0.0.1 pg_isready
            timeoutSeconds: 5
          volumeMounts:
          - mountPath: /data
            name: data
          - mountPath: /tls
            name: tls
        enableServiceLinks: false
        securityContext:
          fsGroup: 999
          runAsGroup: 999
          runAsUser: 999
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: shop-1
        - name: tls
          secret:
            defaultMode: 416
            secretName: shop-tls
- apiVersion: batch/v1
  kind: Job
  metadata:
    name: shop-migration
    namespace: default
  spec:
    template:
      spec:
        automountServiceAccountToken: false
        containers:
        - command:
          - psql
          - --command
          - " CREATE TABLE orders (id int)"
          env:
          - name: PGHOST
            value: shop
          - name: PGUSER
            value: postgres
          - name: PGPASSWORD
            valueFrom:
              secretKeyRef:
                key: password
                name: shop-password
          - name: PGSSLMODE
            value: verify-full
          - name: PGSSLROOTCERT
            value: /tls/ca.crt
          - name: PGDATA
            value: /data/postgres
          - name: DATA
            value: /data
          - name: TLS
            value: /tls
          image: postgres:17
          name: postgres
          volumeMounts:
          - mountPath: /data
            name: data
          - mountPath: /tls
            name: tls
        enableServiceLinks: false
        restartPolicy: Never
        securityContext:
          fsGroup: 999
          runAsGroup: 999
          runAsUser: 999
        volumes:
        - emptyDir: {}
          name: data
        - name: tls
          secret:
            defaultMode: 416
            secretName: shop-tls
    ttlSecondsAfterFinished: 86400
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: shop-0
    namespace: default
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 1Gi
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: shop-1
    namespace: default
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 1Gi
- apiVersion: v1
  data:
    ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJhVENDQVE2Z0F3SUJBZ0lSQU8vRzlUMEowak00RVNPb0dWMExheHN3Q2dZSUtvWkl6ajBFQXdJd0VqRVEKTUE0R0ExVUVBd3dIYzJodmNDMWpZVEFlRncweU5URXlNekV5TXpBd01EQmFGdzB6TlRFeU16QXdNREF3TURCYQpNQkl4RURBT0JnTlZCQU1NQjNOb2IzQXRZMkV3V1RBVEJnY3Foa2pPUFFJQkJnZ3Foa2pPUFFNQkJ3TkNBQVFKClFrelpDTmxxQVNId01oN2Joa0lqUXBHQWZNYkxEOERleU1qWjBwTXluazMxVUdNYnRYcXZKa2FSeXlJeDV6WFIKLy9tM3lMeWc2QWRPQUoyS294VWpvMFV3UXpBT0JnTlZIUThCQWY4RUJBTUNBUVl3SFFZRFZSME9CQllFRlA5NQp0NU1ZamR3bFZ0bEQreVQ3ZldqczJ2Q0NNQklHQTFVZEV3RUIvd1FJTUFZQkFmOENBUUF3Q2dZSUtvWkl6ajBFCkF3SURTUUF3UmdJaEFJYkVOSGJtZmlhYzQ1RGc5UEgvVkk1aXRBTTdaTXJZS0t6Rm0rVFBWOHorQWlFQTZQTVEKMTdYd21HR01xUEJaRUNZOXBLUmtKNGRtTGE5d0NuWFM1ZnJweld3PQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
    tls.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJhVENDQVE2Z0F3SUJBZ0lSQU8vRzlUMEowak00RVNPb0dWMExheHN3Q2dZSUtvWkl6ajBFQXdJd0VqRVEKTUE0R0ExVUVBd3dIYzJodmNDMWpZVEFlRncweU5URXlNekV5TXpBd01EQmFGdzB6TlRFeU16QXdNREF3TURCYQpNQkl4RURBT0JnTlZCQU1NQjNOb2IzQXRZMkV3V1RBVEJnY3Foa2pPUFFJQkJnZ3Foa2pPUFFNQkJ3TkNBQVFKClFrelpDTmxxQVNId01oN2Joa0lqUXBHQWZNYkxEOERleU1qWjBwTXluazMxVUdNYnRYcXZKa2FSeXlJeDV6WFIKLy9tM3lMeWc2QWRPQUoyS294VWpvMFV3UXpBT0JnTlZIUThCQWY4RUJBTUNBUVl3SFFZRFZSME9CQllFRlA5NQp0NU1ZamR3bFZ0bEQreVQ3ZldqczJ2Q0NNQklHQTFVZEV3RUIvd1FJTUFZQkFmOENBUUF3Q2dZSUtvWkl6ajBFCkF3SURTUUF3UmdJaEFJYkVOSGJtZmlhYzQ1RGc5UEgvVkk1aXRBTTdaTXJZS0t6Rm0rVFBWOHorQWlFQTZQTVEKMTdYd21HR01xUEJaRUNZOXBLUmtKNGRtTGE5d0NuWFM1ZnJweld3PQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
    tls.key: LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCk1JR0hBZ0VBTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEJHMHdhd0lCQVFRZ1UwbzFaMERsWDdTTG5RTUQKY2pHSzFrMG5raHhOdTVWZTI1UURVVmZJWnUraFJBTkNBQVFKUWt6WkNObHFBU0h3TWg3YmhrSWpRcEdBZk1iTApEOERleU1qWjBwTXluazMxVUdNYnRYcXZKa2FSeXlJeDV6WFIvL20zeUx5ZzZBZE9BSjJLb3hVagotLS0tLUVORCBQUklWQVRFIEtFWS0tLS0tCg==
  kind: Secret
  metadata:
    name: shop-ca
    namespace: default
  type: kubernetes.io/tls
- apiVersion: v1
  data:
    password: U2d4UVRmdTAza1JhZnAwTnpwM29zVjdrNUpSQkFQdWQ=
  kind: Secret
  metadata:
    name: shop-password
    namespace: default
  type: Opaque
- apiVersion: v1
  data:
    ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJhVENDQVE2Z0F3SUJBZ0lSQU8vRzlUMEowak00RVNPb0dWMExheHN3Q2dZSUtvWkl6ajBFQXdJd0VqRVEKTUE0R0ExVUVBd3dIYzJodmNDMWpZVEFlRncweU5URXlNekV5TXpBd01EQmFGdzB6TlRFeU16QXdNREF3TURCYQpNQkl4RURBT0JnTlZCQU1NQjNOb2IzQXRZMkV3V1RBVEJnY3Foa2pPUFFJQkJnZ3Foa2pPUFFNQkJ3TkNBQVFKClFrelpDTmxxQVNId01oN2Joa0lqUXBHQWZNYkxEOERleU1qWjBwTXluazMxVUdNYnRYcXZKa2FSeXlJeDV6WFIKLy9tM3lMeWc2QWRPQUoyS294VWpvMFV3UXpBT0JnTlZIUThCQWY4RUJBTUNBUVl3SFFZRFZSME9CQllFRlA5NQp0NU1ZamR3bFZ0bEQreVQ3ZldqczJ2Q0NNQklHQTFVZEV3RUIvd1FJTUFZQkFmOENBUUF3Q2dZSUtvWkl6ajBFCkF3SURTUUF3UmdJaEFJYkVOSGJtZmlhYzQ1RGc5UEgvVkk1aXRBTTdaTXJZS0t6Rm0rVFBWOHorQWlFQTZQTVEKMTdYd21HR01xUEJaRUNZOXBLUmtKNGRtTGE5d0NuWFM1ZnJweld3PQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
    tls.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUNGekNDQWJ5Z0F3SUJBZ0lRTE1SK0ZFSVVXc3p5YXVhdm1LdCthVEFLQmdncWhrak9QUVFEQWpBU01SQXcKRGdZRFZRUUREQWR6YUc5d0xXTmhNQjRYRFRJMU1USXpNVEl6TURBd01Gb1hEVEkyTURRd01UQXdNREF3TUZvdwpFekVSTUE4R0ExVUVBd3dJYzJodmNDMTBiSE13V1RBVEJnY3Foa2pPUFFJQkJnZ3Foa2pPUFFNQkJ3TkNBQVJOCmtLcnFlM2NadC9iZTFndVZXNW8xRHA4SXZFVFJWampPTlNOb2VvYWQxaG56M0NUUnp2LzdNWWNiYTZEUWFHeVQKcXdDNkVZSWNhUGd4SEY5NVZ5aXFvNEh5TUlIdk1COEdBMVVkSXdRWU1CYUFGUDk1dDVNWWpkd2xWdGxEK3lUNwpmV2pzMnZDQ01IQUdBMVVkRVFScE1HZUNCSE5vYjNDQ0RYTm9iM0F0Y21Wd2JHbGpZWE9DRlhOb2IzQXRjbVZ3CmJHbGpZWE11WkdWbVlYVnNkSUlaYzJodmNDMXlaWEJzYVdOaGN5NWtaV1poZFd4MExuTjJZNElNYzJodmNDNWsKWldaaGRXeDBnaEJ6YUc5d0xtUmxabUYxYkhRdWMzWmpNQTRHQTFVZER3RUIvd1FFQXdJSGdEQWRCZ05WSFNVRQpGakFVQmdnckJnRUZCUWNEQVFZSUt3WUJCUVVIQXdJd0hRWURWUjBPQkJZRUZQWk9JYVFVSngyaU0wV2tHRTFNClJSODByTk4zTUF3R0ExVWRFd0VCL3dRQ01BQXdDZ1lJS29aSXpqMEVBd0lEU1FBd1JnSWhBSlBtWjA3S2wxVDgKUEhaNys2MncwSGpYNXBHTVZUS0FDQ3Q3TXMzR0U5VlJBaUVBa1lzWEhDVmV3MjBHYlM5WE5SR0xYaitrU1RPMgppV1dpa1hiSTFhTFdxb1k9Ci0tLS0tRU5EIENFUlRJRklDQVRFLS0tLS0K
    tls.key: LS0tLS1CRUdJTiBQUklWQVRFIEtFWS0tLS0tCk1JR0hBZ0VBTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEJHMHdhd0lCQVFRZ0NabURRQSs2cTFFNzVFNmoKVXN4UWI5Si9DL2pyb2tFMzJCVHV1cmNwdmdHaFJBTkNBQVJOa0tycWUzY1p0L2JlMWd1Vlc1bzFEcDhJdkVUUgpWampPTlNOb2VvYWQxaG56M0NUUnp2LzdNWWNiYTZEUWFHeVRxd0M2RVlJY2FQZ3hIRjk1VnlpcQotLS0tLUVORCBQUklWQVRFIEtFWS0tLS0tCg==
  kind: Secret
  metadata:
    name: shop-tls
    namespace: default
  type: kubernetes.io/tls
- apiVersion: v1
  kind: Service
  metadata:
    name: shop
    namespace: default
  spec:
    ports:
    - name: postgres
      port: 5432
    selector:
      postgres.windlass.dev/name: shop
      postgres.windlass.dev/role: primary
- apiVersion: v1
  kind: Service
  metadata:
    name: shop-replicas
    namespace: default
  spec:
    ports:
    - name: postgres
      port: 5432
    selector:
      postgres.windlass.dev/name: shop
      postgres.windlass.dev/role: replica
---
step: merge Postgres default/shop
parents:
  Postgres default/shop: Ready
writes:
- update StatefulSet default/shop-1
- update StatefulSet default/shop-0
objects:
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: shop-0
    namespace: default
  spec:
    podManagementPolicy: Parallel
    replicas: 1
    selector:
      matchLabels:
        postgres.windlass.dev/member: shop-0
        postgres.windlass.dev/name: shop
        postgres.windlass.dev/role: primary
    serviceName: shop
    template:
      metadata:
        labels:
          postgres.windlass.dev/member: shop-0
          postgres.windlass.dev/name: shop
          postgres.windlass.dev/role: primary
      spec:
        automountServiceAccountToken: false
        containers:
        - command:
          - bash
          - -c
          - |
            set -eu
            role=$$1 && shift
            # Made aside and then renamed, so that an interrupted start leaves no half of a database.
            if [ ! -d "$$PGDATA" ]; then
              rm -rf "$$DATA/new"
              if [ "$$role" = primary ]; then
                initdb -D "$$DATA/new" -U postgres --auth=scram-sha-256 --locale=C.UTF-8 --pwfile=<(printenv PGPASSWORD)
              else
                until pg_isready; do sleep 1; done
                pg_basebackup -D "$$DATA/new" --checkpoint=fast
                touch "$$DATA/new/standby.signal"
              fi
              mv "$$DATA/new" "$$PGDATA"
            fi
            chmod 700 "$$PGDATA" # The kubelet opens it to the group on every mount.
            printf 'hostssl %s all all scram-sha-256\n' all replication >"$$PGDATA/pg_hba.conf"
            # The last value of a setting wins. A replica finds the rest of its connection in the environment.
            exec postgres -c listen_addresses='*' -c wal_keep_size=256MB -c password_encryption=scram-sha-256 "$$@" \
              -c primary_conninfo=user=postgres -c ssl=on -c ssl_cert_file="$$TLS/tls.crt" -c ssl_key_file="$$TLS/tls.key"
          - serve
          - primary
          env:
          - name: PGHOST
            value: shop
          - name: PGUSER
            value: postgres
          - name: PGPASSWORD
            valueFrom:
              secretKeyRef:
                key: password
                name: shop-password
          - name: PGSSLMODE
            value: verify-full
          - name: PGSSLROOTCERT
            value: /tls/ca.crt
          - name: PGDATA
            value: /data/postgres
          - name: DATA
            value: /data
          - name: TLS
            value: /tls
          image: postgres:17.6
          name: postgres
          readinessProbe:
            exec:
              command:
              - bash
              - -c
              - |
                # PostgreSQL reads a renewed certificate only when told to.
                cmp -s "$TLS/tls.crt" "$DATA/loaded.crt" || { cat "$TLS/tls.crt" >"$DATA/loaded.crt" && pg_ctl reload; }
                PGHOSTADDR=127.0.0.1 pg_isready
            timeoutSeconds: 5
          volumeMounts:
          - mountPath: /data
            name: data
          - mountPath: /tls
            name: tls
        enableServiceLinks: false
        securityContext:
          fsGroup: 999
          runAsGroup: 999
          runAsUser: 999
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: shop-0
        - name: tls
          secret:
            defaultMode: 416
            secretName: shop-tls
- apiVersion: apps/v1
  kind: StatefulSet
  metadata:
    name: shop-1
    namespace: default
  spec:
    podManagementPolicy: Parallel
    replicas: 1
    selector:
      matchLabels:
        postgres.windlass.dev/member: shop-1
        postgres.windlass.dev/name: shop
        postgres.windlass.dev/role: replica
    serviceName: shop
    template:
      metadata:
        labels:
          postgres.windlass.dev/member: shop-1
          postgres.windlass.dev/name: shop
          postgres.windlass.dev/role: replica
      spec:
        automountServiceAccountToken: false
        containers:
        - command:
          - bash
          - -c
          - |
            set -eu
            role=$$1 && shift
            # Made aside and then renamed, so that an interrupted start leaves no half of a database.
            if [ ! -d "$$PGDATA" ]; then
              rm -rf "$$DATA/new"
              if [ "$$role" = primary ]; then
                initdb -D "$$DATA/new" -U postgres --auth=scram-sha-256 --locale=C.UTF-8 --pwfile=<(printenv PGPASSWORD)
              else
                until pg_isready; do sleep 1; done
                pg_basebackup -D "$$DATA/new" --checkpoint=fast
                touch "$$DATA/new/standby.signal"
              fi
              mv "$$DATA/new" "$$PGDATA"
            fi
            chmod 700 "$$PGDATA" # The kubelet opens it to the group on every mount.
            printf 'hostssl %s all all scram-sha-256\n' all replication >"$$PGDATA/pg_hba.conf"
            # The last value of a setting wins. A replica finds the rest of its connection in the environment.
            exec postgres -c listen_addresses='*' -c wal_keep_size=256MB -c password_encryption=scram-sha-256 "$$@" \
              -c primary_conninfo=user=postgres -c ssl=on -c ssl_cert_file="$$TLS/tls.crt" -c ssl_key_file="$$TLS/tls.key"
          - serve
          - replica
          env:
          - name: PGHOST
            value: shop
          - name: PGUSER
            value: postgres
          - name: PGPASSWORD
            valueFrom:
              secretKeyRef:
                key: password
                name: shop-password
          - name: PGSSLMODE
            value: verify-full
          - name: PGSSLROOTCERT
            value: /tls/ca.crt
          - name: PGDATA
            value: /data/postgres
          - name: DATA
            value: /data
          - name: TLS
            value: /tls
          image: postgres:17.6
          name: postgres
          readinessProbe:
            exec:
              command:
              - bash
              - -c
              - |
                # PostgreSQL reads a renewed certificate only when told to.
                cmp -s "$TLS/tls.crt" "$DATA/loaded.crt" || { cat "$TLS/tls.crt" >"$DATA/loaded.crt" && pg_ctl reload; }
                PGHOSTADDR=127.0.0.1 pg_isready
            timeoutSeconds: 5
          volumeMounts:
          - mountPath: /data
            name: data
          - mountPath: /tls
            name: tls
        enableServiceLinks: false
        securityContext:
          fsGroup: 999
          runAsGroup: 999
          runAsUser: 999
        volumes:
        - name: data
          persistentVolumeClaim:
            claimName: shop-1
        - name: tls
          secret:
            defaultMode: 416
            secretName: shop-tls
---
step: merge Postgres default/shop
parents:
  Postgres default/shop: Ready
writes:
- update PersistentVolumeClaim default/shop-0
- delete StatefulSet default/shop-1
- delete PersistentVolumeClaim default/shop-1
objects:
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: shop-0
    namespace: default
  spec:
    accessModes:
    - ReadWriteOnce
    resources:
      requests:
        storage: 2Gi
