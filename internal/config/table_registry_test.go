package config

import (
	"strings"
	"testing"
)

func TestSchemaRegistryRefusals(t *testing.T) {
	for setting, want := range map[string]string{
		"url=https://me:hunter2@registry": "holds a login",
		"url=registry:8081":               "must be addresses such as",
		"password=hunter2":                "would show in the list of processes",
		"token=hunter2":                   "would show in the list of processes",
	} {
		_, err := Load(Sources{Flags: flags("console.schema.registry." + setting)})
		wantError(t, err, want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v shows a secret", err)
		}
	}
	const servers = "http://a:8081, https://b/apis/ccompat/v7"
	if got := brokerWith(t, registryURLName+"="+servers).Console.Registry.URL; got != servers {
		t.Errorf("the registry is %q", got)
	}
}
