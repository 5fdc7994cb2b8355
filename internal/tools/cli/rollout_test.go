package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/partita-log/partita/internal/base/testutil"
)

// manifest has the fields of the three kinds of object that decide when pods come and go.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Selector struct {
			MatchLabels map[string]string `yaml:"matchLabels"`
		}
		Template struct {
			Metadata struct{ Labels map[string]string }
		}
		UpdateStrategy           map[string]*string `yaml:"updateStrategy"`
		PodManagementPolicy      string             `yaml:"podManagementPolicy"`
		MinReadySeconds          int                `yaml:"minReadySeconds"`
		MaxUnavailable           int                `yaml:"maxUnavailable"`
		PublishNotReadyAddresses bool               `yaml:"publishNotReadyAddresses"`
	}
}

func TestKubernetesNeverTakesASecondPodAndStartsThemAll(t *testing.T) {
	objects := map[string]manifest{}
	for decoder := yaml.NewDecoder(bytes.NewReader(readDeployed("deploy/kubernetes.yaml"))); ; {
		var object manifest
		if err := decoder.Decode(&object); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		objects[object.Kind] = object
	}
	set, budget := objects["StatefulSet"], objects["PodDisruptionBudget"]
	labels, strategy := set.Spec.Template.Metadata.Labels, set.Spec.UpdateStrategy
	rolling, named := strategy["rollingUpdate"]
	for property, holds := range map[string]bool{
		"a majority starts before any pod is ready":      set.Spec.PodManagementPolicy == "Parallel",
		"pods that are not ready find each other":        objects["Service"].Spec.PublishNotReadyAddresses,
		"the controller deletes no pod for an update":    strategy["type"] != nil && *strategy["type"] == "OnDelete",
		"the file applies over one with the default":     named && rolling == nil,
		"a pod must stay ready before the next one goes": set.Spec.MinReadySeconds >= 10,
		"evictions leave a majority":                     budget.Spec.MaxUnavailable == 1,
		"the budget covers the set's pods":               maps.Equal(budget.Spec.Selector.MatchLabels, labels),
		"deploy/rollout finds the objects by name": set.Metadata.Name == "partita" &&
			budget.Metadata.Name == "partita" &&
			labels["app.kubernetes.io/name"] == "partita",
	} {
		if !holds {
			t.Errorf("it is not so that %s", property)
		}
	}
}

// fakeKubectl shows the next of the numbered states at each look, and notes evictions with the state that they came in.
const fakeKubectl = `#!/usr/bin/env bash
cd "$(dirname "$0")"
at=$(<at)
case "$*" in
*"--namespace shop get poddisruptionbudget partita") ;;
*"--namespace shop get statefulset partita "*) echo $((at + 1)) >at && cat "$((at + 1)).set" ;;
*"--namespace shop get pods "*) cat "$at.pods" ;;
*"--namespace shop create --raw /api/v1/namespaces/shop/pods/"*/eviction*)
  [[ ! -s $at.refusal ]] || { cat "$at.refusal" >&2; exit 1; }
  [[ $(cat) =~ \"uid\":\"uid-([0-9])\" && $* == */partita-${BASH_REMATCH[1]}/* ]] || exit 1
  printf '%s ' "$at:${BASH_REMATCH[1]}" >>evicted ;;
*) echo "unexpected: $*" >&2; exit 1 ;;
esac
`

// look is one state of the cluster. Each pod is a letter: o and n for the old and the new
// revision, as a capital if it is ready, T for an old one that is ready but terminating, and - for none.
type look struct {
	pods      string
	available int
	unseen    bool   // the controller has not yet observed the change
	refusal   string // of an eviction
}

func (l look) files() map[string]string {
	set := fmt.Sprintf("shop,2,2,3,%d,new", l.available)
	if l.unseen {
		set = fmt.Sprintf("shop,2,1,3,%d,old", l.available)
	}
	states := map[rune]string{'o': "old,False,", 'O': "old,True,", 'n': "new,,", 'N': "new,True,",
		'T': "old,True,2026-01-01"}
	var pods strings.Builder
	for i, letter := range l.pods {
		if state, exists := states[letter]; exists {
			fmt.Fprintf(&pods, "partita-%d,uid-%d,%s\n", i, i, state)
		}
	}
	return map[string]string{".set": set, ".pods": pods.String(), ".refusal": l.refusal}
}

func TestRollout(t *testing.T) {
	const budget, forbidden = "Error from server (TooManyRequests): budget", "Error from server (Forbidden): no role"
	for name, c := range map[string]struct {
		looks   []look
		evicted string // as LOOK:POD, counting looks from 1
		failure string
	}{
		"one at a time, whatever an outdated count says": {looks: []look{
			{pods: "OOO", available: 3, unseen: true}, {pods: "OOO", available: 3}, {pods: "OOT", available: 3},
			{pods: "OO-", available: 3}, {pods: "OOn", available: 2}, {pods: "OON", available: 2},
			{pods: "OON", available: 3},
			{pods: "ONN", available: 3}, {pods: "NNN", available: 2}, {pods: "NNN", available: 3},
		}, evicted: "2:2 7:1 8:0 "},
		"a pod that is down goes first": {looks: []look{
			{pods: "ooO", available: 1}, {pods: "oOO", available: 2}, {pods: "nOO", available: 2},
			{pods: "NNN", available: 3},
		}, evicted: "2:0 "},
		"the budget has the last word": {looks: []look{
			{pods: "ONN", available: 3, refusal: budget}, {pods: "ONN", available: 3}, {pods: "NNN", available: 3},
		}, evicted: "2:0 "},
		"any other refusal ends it": {looks: []look{{pods: "OOO", available: 3, refusal: forbidden}},
			failure: "no role"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			files := map[string]string{"kubectl": fakeKubectl, "sleep": "#!/bin/sh\n", "at": "0", "evicted": ""}
			for i, l := range c.looks {
				for suffix, text := range l.files() {
					files[fmt.Sprint(i+1, suffix)] = text
				}
			}
			for name, text := range files {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			command := exec.CommandContext(t.Context(), "../../../deploy/rollout", "--namespace", "shop")
			command.Env = append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"))
			output, err := command.CombinedOutput()
			if (err != nil) != (c.failure != "") || !strings.Contains(string(output), c.failure) {
				t.Errorf("it ended with %v:\n%s", err, output)
			}
			evicted := testutil.Get(os.ReadFile(filepath.Join(dir, "evicted")))
			looks := testutil.Get(os.ReadFile(filepath.Join(dir, "at")))
			if string(evicted) != c.evicted || string(looks) != fmt.Sprintln(len(c.looks)) {
				t.Errorf("it evicted %q in %s looks, want %q in %d:\n%s",
					evicted, looks, c.evicted, len(c.looks), output)
			}
		})
	}
}
