// Package yaml has the one part of apimachinery that is used: Helm splits a file of values into documents with it.
package yaml

import (
	"bufio"
	"bytes"
)

// Reader gives one document at a time.
type Reader struct{ lines *bufio.Reader }

func NewYAMLReader(lines *bufio.Reader) *Reader { return &Reader{lines} }

// Read gives io.EOF after the last document.
func (r *Reader) Read() (document []byte, _ error) {
	for {
		line, err := r.lines.ReadBytes('\n')
		rest, isSeparator := bytes.CutPrefix(line, []byte("---"))
		if rest = bytes.TrimSpace(rest); isSeparator && (len(rest) == 0 || rest[0] == '#') {
			return document, nil
		}
		if document = append(document, line...); err != nil && len(document) > 0 {
			// The last line ends like any other, which matters to a block of text.
			return append(bytes.TrimSuffix(document, []byte("\n")), '\n'), nil
		} else if err != nil {
			return nil, err
		}
	}
}
