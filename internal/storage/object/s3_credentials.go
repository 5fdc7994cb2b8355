package object

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Away from EC2 nobody answers for the instance, and start-up should not wait long to say so.
const instancePatience = 3 * time.Second

var errNoCredentials = refusef("there are no credentials for the bucket in the environment, the shared AWS files or " +
	"a role of this machine; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the node a role")

// keySources is the places where AWS's own tools look for credentials.
// The library's errors are never shown: they may quote a line of a file of secrets, or a token.
type keySources struct {
	getenv func(string) string
	client *http.Client
}

// find takes the first source that is set up, in AWS's order.
func (s keySources) find(ctx context.Context) (keys, error) {
	fromVariables, _ := new(credentials.EnvAWS).RetrieveWithCredContext(nil) // which never fails
	switch hasID, hasSecret := fromVariables.AccessKeyID != "", fromVariables.SecretAccessKey != ""; {
	case hasID && hasSecret:
		return keys{fromVariables, "the environment"}, nil
	case hasID || hasSecret:
		return keys{}, refusef("only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set; set both, or neither")
	case s.getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return s.assumeRole(ctx, "the web identity in AWS_WEB_IDENTITY_TOKEN_FILE", s.getenv("AWS_ENDPOINT_URL_STS"))
	}
	fromFiles, err := new(credentials.FileAWSCredentials).RetrieveWithCredContext(s.with(ctx))
	switch profile := s.getenv("AWS_PROFILE"); {
	case err == nil && fromFiles.AccessKeyID != "":
		return keys{fromFiles, "the shared AWS files"}, nil
	case profile != "":
		return keys{}, refusef("the shared AWS files give no credentials for AWS_PROFILE %q; check that they can be "+
			"read, and that the profile has both keys, a working credential_process or a fresh SSO login", profile)
	case s.getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")+s.getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return s.assumeRole(ctx, "the container's role", "")
	case strings.EqualFold(s.getenv("AWS_EC2_METADATA_DISABLED"), "true"):
		return keys{}, errNoCredentials
	}
	ctx, cancel := context.WithTimeout(ctx, instancePatience)
	defer cancel()
	endpoint := strings.TrimSuffix(s.getenv("AWS_EC2_METADATA_SERVICE_ENDPOINT"), "/")
	if found, err := s.assumeRole(ctx, "the instance's role", endpoint); err == nil {
		return found, nil
	}
	return keys{}, errNoCredentials
}

func (s keySources) with(ctx context.Context) *credentials.CredContext {
	return &credentials.CredContext{Client: s.client, Context: ctx}
}

var (
	statusLine = regexp.MustCompile(`^[45]\d\d `)
	// lastingCodes are those of STS that a retry does not cure.
	lastingCodes = regexp.MustCompile(
		`^(AccessDenied|InvalidIdentityToken|ExpiredTokenException|IDPRejectedClaim|ValidationError)$`)
)

// assumeRole asks the service that the environment names, or else the instance's. An empty endpoint is AWS's own.
func (s keySources) assumeRole(ctx context.Context, source, endpoint string) (keys, error) {
	value, err := (&credentials.IAM{Endpoint: endpoint}).RetrieveWithCredContext(s.with(ctx))
	if err == nil && value.AccessKeyID != "" && value.SecretAccessKey != "" {
		return keys{value, source}, nil
	}
	cause, lasting := "its reply is of no use", false
	if unreadable, ok := errors.AsType[*fs.PathError](err); ok {
		cause, lasting = "its token cannot be read: "+unreadable.Err.Error(), true
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		cause = failed.Err.Error()
	} else if reply, ok := errors.AsType[credentials.ErrorResponse](err); ok {
		cause, lasting = fmt.Sprintf("%.40q", reply.STSError.Code), lastingCodes.MatchString(reply.STSError.Code)
	} else if status := strings.TrimSpace(statusLine.FindString(fmt.Sprint(err))); status != "" {
		cause, lasting = "status "+status, status[0] == '4' && status != "429"
	}
	if lasting {
		return keys{}, refusef("%s gives no credentials for the bucket (%s); check the role and its token",
			source, cause)
	}
	return keys{}, fmt.Errorf("%s gives no credentials for the bucket: %s", source, cause)
}
