package bucket

import (
	"cmp"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/ferry/ferry/internal/store"
)

// secrets are texts that no message may have, the longest first. A store may well quote the key that it refuses.
type secrets []string

var (
	secretVariables = []string{
		"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
		"AZURE_STORAGE_KEY", "AZURE_STORAGE_SAS_TOKEN", "AZURE_CLIENT_SECRET",
		"AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGEBLOB_CONNECTIONSTRING",
	}
	// plainOptions are those whose values help in a message. Any other may be a secret.
	plainOptions = []string{
		"region", "endpoint", "profile", "prefix", "storage_account", "domain", "protocol", validationOption,
	}
)

func secretsOf(u *url.URL) (all secrets) {
	for _, name := range secretVariables {
		all = append(all, os.Getenv(name))
	}
	for name, values := range u.Query() {
		if !slices.Contains(plainOptions, name) {
			all = append(all, values...)
		}
	}
	// A shorter one, such as "true", would take ordinary words out of a message.
	const shortest = 6
	all = slices.DeleteFunc(all, func(secret string) bool { return len(secret) < shortest })
	slices.SortFunc(all, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return all
}

// hide also takes the user and the query out of every URL in a text.
func (s secrets) hide(text string) string {
	text = store.WithoutSecrets(text)
	for _, secret := range s {
		text = strings.ReplaceAll(text, secret, "[hidden]")
		text = strings.ReplaceAll(text, url.QueryEscape(secret), "[hidden]")
	}
	return text
}
