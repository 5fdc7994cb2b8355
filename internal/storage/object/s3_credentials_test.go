package object

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/partita-log/partita/internal/base/testutil"
)

// roles stands in for every service that gives credentials. It is a transport, and opens no connection.
type roles struct{}

func (roles) RoundTrip(r *http.Request) (*http.Response, error) {
	const keys = `{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":"s","Expiration":"2100-01-01T00:00:00Z"}`
	w := httptest.NewRecorder()
	switch r.URL.Path {
	case "/sts":
		fmt.Fprint(w, `<AssumeRoleWithWebIdentityResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">`+
			"<AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>web</AccessKeyId>"+
			"<SecretAccessKey>s</SecretAccessKey></Credentials></AssumeRoleWithWebIdentityResult>"+
			"</AssumeRoleWithWebIdentityResponse>")
	case "/denied":
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, `<ErrorResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/">`+
			"<Error><Code>AccessDenied</Code><Message>hunter2</Message></Error></ErrorResponse>")
	case "/container":
		fmt.Fprintf(w, keys, "container")
	case "/instance/latest/api/token", credentials.DefaultIAMSecurityCredsPath:
		fmt.Fprint(w, "role")
	case credentials.DefaultIAMSecurityCredsPath + "role":
		fmt.Fprintf(w, keys, "instance")
	default:
		return nil, errors.New("connection refused")
	}
	reply := w.Result()
	reply.Status = fmt.Sprint(reply.StatusCode, " ", http.StatusText(reply.StatusCode))
	return reply, nil
}

func TestCredentialSources(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"token": "hunter2", "broken": "[other]\nhunter2\n",
		"shared": "[default]\naws_access_key_id=default\naws_secret_access_key=s\n" +
			"[other]\naws_access_key_id=other\naws_secret_access_key=s\n",
	} {
		testutil.Must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	const (
		shared    = "SHARED_CREDENTIALS_FILE=DIR/shared "
		web       = "WEB_IDENTITY_TOKEN_FILE=DIR/token ENDPOINT_URL_STS=http://127.0.0.1"
		container = "CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1"
		instance  = "EC2_METADATA_SERVICE_ENDPOINT=http://127.0.0.1"
	)
	for variables, want := range map[string]string{
		shared + "ACCESS_KEY_ID=env SECRET_ACCESS_KEY=s":   "env",
		shared + "SECRET_ACCESS_KEY=hunter2":               "refused: only one of",
		shared + web + "/sts":                              "web",
		shared + web + "/denied":                           `refused: ("AccessDenied")`,
		shared + web + "/down":                             "passing: connection refused",
		web + "/sts WEB_IDENTITY_TOKEN_FILE=DIR/none":      "refused: token cannot be read",
		shared + container + "/container":                  "default",
		shared + "PROFILE=other":                           "other",
		shared + "PROFILE=none":                            `refused: AWS_PROFILE "none"`,
		"SHARED_CREDENTIALS_FILE=DIR/broken PROFILE=other": `refused: AWS_PROFILE "other"`,
		container + "/container":                           "container",
		container + "/denied":                              "refused: (status 403)",
		container + "/down?hunter2":                        "passing: connection refused",
		instance + "/instance":                             "refused: there are no credentials",
		instance + "/instance onEC2":                       "instance",
		instance + "/down onEC2":                           "refused: there are no credentials",
	} {
		t.Run("", func(t *testing.T) {
			for variable := range strings.FieldsSeq("ACCESS_KEY_ID= SECRET_ACCESS_KEY= " + variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv("AWS_"+name, strings.ReplaceAll(value, "DIR", dir))
			}
			// The process keeps AWS_EC2_METADATA_DISABLED. Only these sources, which have no network, miss it.
			getenv := func(name string) string {
				if name == "AWS_EC2_METADATA_DISABLED" && strings.HasSuffix(variables, "onEC2") {
					return ""
				}
				return os.Getenv(name)
			}
			found, err := keySources{getenv, &http.Client{Transport: roles{}}}.find(t.Context())
			kind, part, fails := strings.Cut(want, ": ")
			if !fails {
				testutil.Must(t, err)
				testutil.Equal(t, found.AccessKeyID, want)
			} else if text := fmt.Sprint(err); !strings.Contains(text, part) || strings.Contains(text, "hunter2") ||
				errors.Is(err, ErrRefused) != (kind == "refused") {
				t.Errorf("with %s got the error %v, want %s", variables, err, want)
			}
		})
	}
}

func TestCredentialsAreRenewedInTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var issued atomic.Int64
		var down atomic.Bool
		ring := newKeyring(roles{}, time.Minute)
		ring.find = func(context.Context) (keys, error) {
			time.Sleep(time.Second)
			if down.Load() {
				return keys{}, errNoCredentials
			}
			id := fmt.Sprint(issued.Add(1))
			return keys{credentials.Value{AccessKeyID: id, Expiration: time.Now().Add(time.Hour)}, "a role"}, nil
		}
		signsAfter := func(pause time.Duration, want string) {
			t.Helper()
			time.Sleep(pause)
			testutil.Must(t, ring.ready(t.Context()))
			testutil.Equal(t, testutil.Get(ring.signing.GetWithContext(nil)).AccessKeyID, want)
		}
		signsAfter(0, "1")
		signsAfter(50*time.Minute, "1") // which starts the renewal, and does not wait for it
		signsAfter(time.Minute, "2")

		down.Store(true)
		signsAfter(50*time.Minute, "2")
		signsAfter(5*time.Minute, "2")
		time.Sleep(5 * time.Minute)
		if err := ring.ready(t.Context()); err == nil || errors.Is(err, ErrRefused) {
			t.Errorf("expired credentials of a service that is down gave %v", err)
		}
		down.Store(false)
		signsAfter(0, "3")
	})
}

func TestWatchCountsOnlyWaitsWithoutProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stalled atomic.Bool
		w := startWatch(10*time.Second, func() { stalled.Store(true) })
		for range 100 {
			time.Sleep(4 * time.Second)
			w.advance(progressBytes / 2)
		}
		w.pause(0)
		w.advance(1)
		time.Sleep(time.Hour)
		testutil.Equal(t, stalled.Load(), false)

		w.resume()
		for range 3 {
			time.Sleep(4 * time.Second)
			w.advance(1)
		}
		w.pause(0)
		testutil.Equal(t, stalled.Load(), true)
	})
}
