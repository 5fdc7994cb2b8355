package memory

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestContainerLimit(t *testing.T) {
	for name, c := range map[string]struct {
		groups string
		files  map[string]string
		want   int64
	}{
		"no cgroups":  {"", nil, math.MaxInt64},
		"no limit":    {"0::/\n", map[string]string{"memory.max": "max\n"}, math.MaxInt64},
		"a container": {"0::/\n", map[string]string{"memory.max": "536870912\n"}, 512 << 20},
		"a parent's is lower": {
			"0::/a/b\n", map[string]string{"a/memory.max": "100\n", "a/b/memory.max": "200\n", "c/memory.max": "1\n"},
			100,
		},
		"version 1": {
			"5:cpu:/c\n4:memory:/a\n0::/\n",
			map[string]string{"memory/a/memory.limit_in_bytes": "300\n", "memory/c/memory.limit_in_bytes": "1\n"}, 300,
		},
		"version 1 in Docker": {
			"4:memory:/docker/abc\n", map[string]string{"memory/memory.limit_in_bytes": "400\n"}, 400,
		},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}}
		for file, text := range c.files {
			root["sys/fs/cgroup/"+file] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := containerLimit(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func FuzzContainerLimit(f *testing.F) {
	f.Add("4:memory:/../a\n0::/a/b\n", "-1\n")
	f.Fuzz(func(t *testing.T, groups, limit string) {
		root := fstest.MapFS{
			"proc/self/cgroup": {Data: []byte(groups)}, "sys/fs/cgroup/memory.max": {Data: []byte(limit)},
		}
		if got := containerLimit(root); got <= 0 {
			t.Errorf("got a limit of %d", got)
		}
	})
}
