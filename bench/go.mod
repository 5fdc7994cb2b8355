module github.com/partita-log/partita/bench

go 1.26.0

replace github.com/partita-log/partita/test => ../test

require (
	github.com/klauspost/compress v1.21.0
	github.com/partita-log/partita/test v0.0.0
	github.com/prometheus/procfs v0.23.0
	github.com/twmb/franz-go v1.22.4
	github.com/twmb/franz-go/pkg/kadm v1.20.1
	github.com/twmb/franz-go/pkg/kmsg v1.15.3
	golang.org/x/sync v0.25.0
	golang.org/x/sys v0.51.0
)

require github.com/pierrec/lz4/v4 v4.2.0 // indirect

replace github.com/partita-log/partita => ..
