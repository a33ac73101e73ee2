package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

// findSplits returns the folders that have the classes. heldOut is empty if there is none for validation or testing,
// or if its images are in no classes, as in a competition's data.
func findSplits(dir string) (training, heldOut string) {
	dir = unwrapped(dir)
	training = findSplit(dir, "train", "training")
	if training == "" {
		return dir, ""
	}
	return training, findSplit(dir, "val", "valid", "validation", "test", "testing")
}

// findSplit prefers the earlier words. One may be part of a name, as in "seg_train" or "Training Set".
func findSplit(dir string, words ...string) string {
	for _, word := range words {
		for _, folder := range foldersIn(dir) {
			parts := strings.FieldsFunc(strings.ToLower(filepath.Base(folder)), isNoLetter)
			// A class may be named train too, and has no folders of its own.
			if slices.Contains(parts, word) && foldersIn(folder) != nil {
				return unwrapped(folder)
			}
		}
	}
	return ""
}

func isNoLetter(r rune) bool { return !unicode.IsLetter(r) }

// unwrapped goes down through the folders that unpacking an archive puts around its content.
func unwrapped(dir string) string {
	const deepest = 4 // a link may lead back up
	for range deepest {
		within := foldersIn(dir)
		if len(within) != 1 || foldersIn(within[0]) == nil {
			break
		}
		dir = within[0]
	}
	return dir
}

// foldersIn follows links, and passes over what is hidden.
func foldersIn(dir string) (folders []string) {
	entries, _ := os.ReadDir(dir) // listing the images reports any error
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "__MACOSX" {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			folders = append(folders, path)
		}
	}
	return folders
}
