package store

// A location is what a user gives for a file or a folder: a path on the disk, or a bucket's URL. A URL may hold
// secrets, before its host or in its query. So only [Resolve] reads those parts. What it returns as the path in the
// store is the URL without them, as [Shown] gives it, and that is all that messages ever see.

import (
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// A URL is scheme://user@host/key?query. The standard parser is too strict for what people type, such as "50%" or
// "run #2", and its errors repeat the whole text.
type URL struct {
	Scheme, User, Host string
	// Key has no escapes, and no slash at either end.
	Key string
	// Folder is set if a slash follows the key.
	Folder bool
	Query  string
}

var (
	// A scheme of one letter is a drive of Windows.
	schemePattern = regexp.MustCompile(`^\s*([A-Za-z][A-Za-z0-9+.-]+)://`)
	// cleanedPattern is what filepath.Join, Clean or Dir leave of a URL.
	cleanedPattern = regexp.MustCompile(`^(?i)(s3|gs|azblob|file|mem):([/\\]|$)`)
	// withinText is a URL without the punctuation that may follow it.
	withinText = regexp.MustCompile(`[A-Za-z][A-Za-z0-9+.-]+:/[^\s"]*[^\s":,;)]`)
	keyEscaper = strings.NewReplacer("%", "%25", "?", "%3F", "@", "%40")
)

// ParseURL reports false for a path on the disk.
func ParseURL(location string) (u URL, isURL bool) {
	match := schemePattern.FindStringSubmatch(location)
	if match == nil {
		return URL{}, false
	}
	u.Scheme = strings.ToLower(match[1])
	var rest, key string
	u.User, rest = cutUser(location[len(match[0]):])
	rest, u.Query, _ = strings.Cut(rest, "?")
	u.Host, key, _ = strings.Cut(rest, "/")
	if unescaped, err := url.PathUnescape(key); err == nil {
		key = unescaped
	}
	u = u.at(key)
	u.Folder = u.Key != "" && strings.HasSuffix(key, "/")
	return u, true
}

// cutUser allows for a password with a slash in it, as AWS's keys often have.
func cutUser(text string) (user, rest string) {
	beforeQuery, _, _ := strings.Cut(text, "?")
	authority, _, _ := strings.Cut(beforeQuery, "/")
	at := strings.LastIndexByte(authority, '@')
	if at < 0 && strings.Contains(authority, ":") {
		at = strings.LastIndexByte(beforeQuery, '@')
	}
	if at < 0 {
		return "", text
	}
	return text[:at], text[at+1:]
}

// at is the URL of another key in the same bucket.
func (u URL) at(key string) URL {
	u.Key = path.Clean(strings.TrimLeft(key, "/"))
	if u.Key == "." {
		u.Key = ""
	}
	u.Folder = false
	return u
}

// String leaves out the user and the query.
func (u URL) String() string {
	text := u.Scheme + "://" + u.Host
	if u.Key != "" {
		text += "/" + keyEscaper.Replace(u.Key)
	}
	if u.Folder {
		text += "/"
	}
	return text
}

// Whole has the user and the query too.
func (u URL) Whole() string {
	if u.User != "" {
		u.Host = u.User + "@" + u.Host
	}
	if u.Query == "" {
		return u.String()
	}
	return u.String() + "?" + u.Query
}

// IsURL reports whether a location is meant for a bucket.
func IsURL(location string) bool {
	return schemePattern.MatchString(location) || cleanedPattern.MatchString(location)
}

// Shown is a location without the parts that may hold a secret.
func Shown(location string) string {
	if u, isURL := ParseURL(location); isURL {
		return u.String()
	}
	start := cleanedPattern.FindString(location)
	if start == "" {
		return location
	}
	_, rest := cutUser(location[len(start):])
	rest, _, _ = strings.Cut(rest, "?")
	return start + rest
}

// WithoutSecrets has each URL in a message as it may be shown.
func WithoutSecrets(message string) string { return withinText.ReplaceAllStringFunc(message, Shown) }

// Join is filepath.Join for any location. A URL keeps its query.
func Join(dir, name string) string {
	if u, isURL := ParseURL(dir); isURL {
		return u.at(path.Join(u.Key, filepath.ToSlash(name))).Whole()
	}
	return filepath.Join(dir, name)
}

// Dir is filepath.Dir for any location.
func Dir(location string) string {
	if u, isURL := ParseURL(location); isURL {
		return u.at(path.Dir(u.Key)).Whole()
	}
	return filepath.Dir(location)
}

// Same reports whether two locations are, as far as can be told, those of one file.
func Same(a, b string) bool {
	infoA, errA := os.Stat(onDisk(a))
	infoB, errB := os.Stat(onDisk(b))
	if errA == nil && errB == nil {
		return os.SameFile(infoA, infoB)
	}
	return IsURL(a) && Shown(a) == Shown(b) && endpointOf(a) == endpointOf(b)
}

// onDisk is the path of a file:// URL, and any other location as it is.
func onDisk(location string) string {
	u, _ := ParseURL(location)
	switch {
	case u.Scheme != "file":
		return location
	case u.Host == "." || filepath.Separator != '/':
		return filepath.FromSlash(u.Key)
	}
	return "/" + u.Key
}

// endpointOf has the options by which two URLs with one name may be in different places.
func endpointOf(location string) [3]string {
	u, _ := ParseURL(location)
	options, _ := url.ParseQuery(u.Query)
	return [3]string{options.Get("endpoint"), options.Get("storage_account"), options.Get("prefix")}
}
