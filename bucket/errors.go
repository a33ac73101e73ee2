package bucket

// The SDKs' errors are long, may quote a signed URL, and get only a few of gocloud's codes: wrong keys are "Unknown".
// So each is put in a kind by its HTTP status, and goes on as a short text without secrets. None is wrapped.

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"gocloud.dev/gcerrors"

	"github.com/ferry/ferry/internal/store/remote"
)

// errNoBucket is no fs.ErrNotExist, which a program takes to mean that it has yet to save.
var errNoBucket = misuse("there is no such bucket; check its name, or create it")

var (
	// statusPattern has the words of the three clouds' SDKs, which this package cannot import.
	statusPattern = regexp.MustCompile(`(?:StatusCode: |RESPONSE |googleapi: Error |HTTP response code )(\d{3})\b`)
	// passingPattern has S3's codes that come with a status below 500, and yet may pass. An upload is gone when the
	// answer to its last request was lost.
	passingPattern = regexp.MustCompile(`\b(RequestTimeout|IncompleteBody|BadDigest|ExpiredToken|NoSuchUpload|` +
		`ConditionalRequestConflict|OperationAborted)\b`)
)

// statusOf is zero if no answer came.
func statusOf(err error) (status int) {
	for _, match := range statusPattern.FindAllStringSubmatch(err.Error(), -1) {
		status, _ = strconv.Atoi(match[1]) // it has three digits
	}
	return status
}

func (d *driver) explain(err error) error {
	if err == nil {
		d.answered.Store(true)
		return nil
	}
	if d.scheme == "file" && gcerrors.Code(err) != gcerrors.FailedPrecondition {
		return err // it has no secret, and will not pass
	}
	cause := d.secrets.hide(brief(err))
	code, status := gcerrors.Code(err), statusOf(err)
	switch {
	case passingPattern.MatchString(err.Error()):
		return fmt.Errorf("%w: %s", remote.ErrUnavailable, cause)
	case code == gcerrors.PermissionDenied, status == http.StatusUnauthorized, status == http.StatusForbidden:
		d.retire()
		return fmt.Errorf("%w: check the credentials, and what they allow (%s)", fs.ErrPermission, cause)
	case status == http.StatusMovedPermanently:
		return misuse("the bucket is in another region; give that as ?region= (%s)", cause)
	case code == gcerrors.NotFound && !isNetwork(err), status == http.StatusNotFound:
		return fs.ErrNotExist
	case code == gcerrors.FailedPrecondition, status == http.StatusPreconditionFailed:
		return fs.ErrExist
	case code == gcerrors.Unimplemented, status == http.StatusNotImplemented:
		return fmt.Errorf("%w: %s", errors.ErrUnsupported, cause)
	case d.mayPass(err, status):
		return fmt.Errorf("%w: %s", remote.ErrUnavailable, cause)
	}
	return errors.New(cause)
}

func (d *driver) mayPass(err error, status int) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return true
	case status != 0:
		return status < http.StatusMultipleChoices || status >= http.StatusInternalServerError
	case isLocal(err) || untrusted:
		return false
	case d.answered.Load():
		return true
	}
	// With no credentials at all, the last place that an SDK looks in is a server that most machines lack.
	return isNetwork(err) && !strings.Contains(strings.ToLower(err.Error()), "credential")
}

func isNetwork(err error) bool {
	_, failed := errors.AsType[*net.OpError](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	return failed || unresolved || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// isLocal is true of a file of credentials that cannot be read, and of an argument that gocloud refuses.
func isLocal(err error) bool {
	_, ofFile := errors.AsType[*fs.PathError](err)
	return ofFile || gcerrors.Code(err) == gcerrors.InvalidArgument
}

// An apiError is the answer of S3.
type apiError interface {
	error
	ErrorCode() string
	ErrorMessage() string
}

// brief is the cause without the layers of the SDK around it, on one line.
func brief(err error) string {
	if answer, ok := errors.AsType[apiError](err); ok {
		return answer.ErrorCode() + ": " + answer.ErrorMessage()
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok && !strings.Contains(err.Error(), "credential") {
		return failure.Error()
	}
	return strings.Join(strings.Fields(err.Error()), " ")
}
