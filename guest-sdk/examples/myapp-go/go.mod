module example.com/myapp

go 1.26

require windlass.dev/windlass v0.1.0

replace windlass.dev/windlass => ../../go
