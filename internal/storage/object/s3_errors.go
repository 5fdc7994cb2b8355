package object

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"

	"github.com/minio/minio-go/v7"
)

// action is what a request does, in a message and in a policy.
type action struct{ verb, permissions string }

var (
	// Without the right to list, S3 denies the read of a key that does not exist.
	reading  = action{"read", "s3:GetObject and s3:ListBucket"}
	writing  = action{"write", "s3:PutObject"}
	listing  = action{"list", "s3:ListBucket"}
	deleting = action{"delete in", "s3:DeleteObject"}
)

// final marks an error that another attempt would only repeat.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// explain turns the library's error into one of this package.
func (s *s3) explain(act action, key string, err error) error {
	if reply, ok := errors.AsType[minio.ErrorResponse](err); ok {
		err = s.explainReply(act, key, reply)
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		err = s.explainConnection(failed.Err)
	}
	if err == nil || errors.Is(err, ErrRefused) {
		return err
	}
	return fmt.Errorf("%s %s: %w", act.verb, s.urlOf(key), err)
}

func (s *s3) explainConnection(err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return refusef("the certificate of %s is not trusted (%v); correct remote.storage.endpoint, "+
			"or name its authority's PEM file in %s", s.server, untrusted.Err, authoritiesVariable)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return refusef("%s does not speak TLS; start remote.storage.endpoint with http://, or correct its port",
			s.server)
	}
	return fmt.Errorf("no answer from %s: %w", s.server, err)
}

func (s *s3) explainReply(act action, key string, reply minio.ErrorResponse) error {
	status := reply.StatusCode
	switch {
	case status == http.StatusPreconditionFailed && act == writing:
		return ErrExists
	case isNoSuchKey(reply) && act == reading:
		return ErrNotFound
	case status == http.StatusMovedPermanently && reply.Region != "":
		return s.wrongRegion(reply)
	case isFromS3(reply):
		return s.explainCode(act, key, reply)
	case status == http.StatusForbidden:
		return s.denied(act, key)
	case mayPass(status):
		return fmt.Errorf("%s answers with status %d", s.server, status)
	default:
		return s.notS3("status " + strconv.Itoa(status))
	}
}

func (s *s3) explainCode(act action, key string, reply minio.ErrorResponse) error {
	switch reply.Code {
	case "NoSuchBucket", "InvalidBucketName":
		return refusef("%s has no bucket %s; create it, or correct remote.storage.url", s.server, s.bucket)
	case "InvalidAccessKeyId":
		return refusef("%s does not know the access key from %s; give one of its own keys there",
			s.server, s.keyring.source())
	case "SignatureDoesNotMatch":
		return refusef("%s rejects the secret key from %s; give the one that belongs to the access key",
			s.server, s.keyring.source())
	case "ExpiredToken", "InvalidToken", "TokenRefreshRequired":
		return refusef("%s rejects the session token from %s as expired or wrong; renew it",
			s.server, s.keyring.source())
	case "RequestTimeTooSkewed":
		return refusef("%s rejects requests because this machine's clock is far from its own; set the clock", s.server)
	case "AccessDenied", "AllAccessDisabled", "AccountProblem":
		return s.denied(act, key)
	case "PermanentRedirect", "AuthorizationHeaderMalformed", "InvalidRegion", "IllegalLocationConstraintException":
		return s.wrongRegion(reply)
	case "InvalidObjectState":
		return refusef("%s has been archived, and cannot be read; restore it, and remove the lifecycle rule",
			s.urlOf(key))
	case "RequestTimeout", "BadDigest", "IncompleteBody", "NoSuchUpload": // these have a status of 400 or 404
	default:
		if !mayPass(reply.StatusCode) || reply.Code == "NotImplemented" {
			return refusef("%s refuses to %s %s with %s; check remote.storage.endpoint and the bucket's settings",
				s.server, act.verb, s.urlOf(key), s.quote(reply))
		}
	}
	return fmt.Errorf("%s answers %s", s.server, s.quote(reply))
}

// mayPass reports whether a status leaves hope for a retry. A 200 can carry an error, and one key's has no status.
func mayPass(status int) bool {
	switch status {
	case 0, http.StatusOK, http.StatusTemporaryRedirect, http.StatusRequestTimeout, http.StatusConflict,
		http.StatusTooManyRequests:
		return true
	default:
		return status >= 499 // which nginx has for a closed connection
	}
}

// isFromS3 reports whether the server named the code. The library makes one up from a bare status.
func isFromS3(reply minio.ErrorResponse) bool {
	return reply.XMLName.Local != "" || reply.StatusCode == 0
}

// isNoSuchKey does not believe a bare 404, which may be a proxy's.
func isNoSuchKey(err error) bool {
	reply := minio.ToErrorResponse(err)
	return reply.Code == "NoSuchKey" && isFromS3(reply)
}

func isPastEnd(err error) bool {
	return minio.ToErrorResponse(err).StatusCode == http.StatusRequestedRangeNotSatisfiable
}

func (s *s3) denied(act action, key string) error {
	return refusef("the credentials from %s may not %s %s; allow them %s there",
		s.keyring.source(), act.verb, s.urlOf(key), act.permissions)
}

var plainRegion = regexp.MustCompile(`^[a-z0-9-]{1,32}$`)

func (s *s3) wrongRegion(reply minio.ErrorResponse) error {
	if plainRegion.MatchString(reply.Region) {
		return refusef("the bucket %s is in the region %s; set remote.storage.region to that", s.bucket, reply.Region)
	}
	return refusef("%s rejects the region or the form of the access key; set remote.storage.region to that of the "+
		"bucket %s, and check the credentials from %s", s.server, s.bucket, s.keyring.source())
}

func (s *s3) notS3(answer string) error {
	return refusef("%s does not answer as an S3 server does (%s); correct remote.storage.endpoint", s.server, answer)
}

// quote makes a server's words safe to show. They may repeat the request's headers.
func (s *s3) quote(reply minio.ErrorResponse) string {
	return fmt.Sprintf("%.200q", s.keyring.redact(reply.Code+": "+reply.Message))
}
