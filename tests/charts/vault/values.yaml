image: vault:1
users: [ann, bob]
host: db
audit: false
tls: false
showPassword: false
