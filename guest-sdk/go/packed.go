package windlass

import "io/fs"

// PackedPaths lists the files that are packed into the plugin: sorted, relative, and with / between the parts.
func PackedPaths() []string { return packedPaths() }

// PackedBytes returns a packed file. The error for a missing one wraps [fs.ErrNotExist].
func PackedBytes(path string) ([]byte, error) {
	contents, found := readPacked(path)
	if !found {
		return nil, &fs.PathError{Op: "read packed", Path: path, Err: fs.ErrNotExist}
	}
	return contents, nil
}

// PackedText is [PackedBytes] as a string.
func PackedText(path string) (string, error) {
	contents, err := PackedBytes(path)
	return string(contents), err
}
