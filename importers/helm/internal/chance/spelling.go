package chance

import (
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"text/template"
)

// encoding is a way to write a value from which it can be read back. undo gives "" if it cannot.
type encoding struct {
	spell, undo func(string) string
	losesCase   bool
}

func same(text string) string { return text }

func escapeJSON(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted[1 : len(quoted)-1])
}

func escapeQuotes(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

func unescape(text string) (plain string) {
	_ = json.Unmarshal([]byte(`"`+text+`"`), &plain)
	return plain
}

var encodings = []encoding{
	{spell: same, undo: same},
	{spell: escapeJSON, undo: unescape},
	{spell: escapeQuotes, undo: unescape},
	{spell: url.QueryEscape, undo: func(text string) string { plain, _ := url.QueryUnescape(text); return plain }},
	{spell: strings.NewReplacer("'", "''").Replace, undo: strings.NewReplacer("''", "'").Replace},
	{spell: strings.ToLower, undo: same, losesCase: true},
	{spell: strings.ToUpper, undo: same, losesCase: true},
}

// spellings lists the forms of a text that are long enough to be traced.
func spellings(text string) (all []string) {
	for _, e := range encodings {
		if spelt := e.spell(text); len(text) >= minTraced && !slices.Contains(all, spelt) {
			all = append(all, spelt)
		}
	}
	return all
}

// transforms are Sprig's functions after which a value may no longer be seen.
var transforms = strings.Fields(`sha1sum sha256sum sha512sum adler32sum derivePassword b64enc b64dec b32enc
	trunc substr abbrev abbrevboth replace nospace trim trimAll trimPrefix trimSuffix
	title untitle swapcase camelcase snakecase kebabcase wrap wrapWith split splitn splitList
	regexFind regexFindAll regexSplit regexReplaceAll regexReplaceAllLiteral
	mustRegexFind mustRegexFindAll mustRegexSplit mustRegexReplaceAll mustRegexReplaceAllLiteral`)

// tracing gives functions that work as ever, and note what they make of a draw.
func (r *round) tracing(sprig template.FuncMap) template.FuncMap {
	funcs := template.FuncMap{"printf": fmt.Sprintf, "html": template.HTMLEscaper, "js": template.JSEscaper}
	for _, name := range transforms {
		funcs[name] = sprig[name]
	}
	for name, function := range funcs {
		original := reflect.ValueOf(function)
		call := original.Call
		if original.Type().IsVariadic() {
			call = original.CallSlice
		}
		funcs[name] = reflect.MakeFunc(original.Type(), func(arguments []reflect.Value) []reflect.Value {
			results := call(arguments)
			if len(r.used) > 0 {
				r.trace(textsOf(arguments...), textsOf(results[0]))
			}
			return results
		}).Interface()
	}
	return funcs
}

func textsOf(values ...reflect.Value) (texts []string) {
	for _, value := range values {
		switch value := value.Interface().(type) {
		case string:
			texts = append(texts, value)
		case int:
			texts = append(texts, strconv.Itoa(value))
		case []string:
			texts = append(texts, value...)
		case []any:
			for _, item := range value {
				if text, isText := item.(string); isText {
					texts = append(texts, text)
				}
			}
		case map[string]string:
			for i := range len(value) {
				texts = append(texts, value["_"+strconv.Itoa(i)])
			}
		}
	}
	return texts
}

// trace passes over the checksum of a whole file, which tells nothing about any one value in it.
func (r *round) trace(arguments, results []string) {
	for _, draw := range r.used {
		isIn := func(text string) bool {
			return slices.ContainsFunc(draw.traces, func(t trace) bool { return strings.Contains(text, t.text) })
		}
		isUsed := slices.ContainsFunc(arguments, func(text string) bool {
			return (!strings.Contains(strings.TrimSpace(text), "\n") || slices.Contains(draw.Parts, text)) && isIn(text)
		})
		for _, result := range results {
			// The fixed text beside a draw may be split off from it too.
			isBeside := len(results) > 1 && !slices.ContainsFunc(draw.traces, func(t trace) bool { return strings.Contains(t.text, result) })
			if isUsed && !isBeside && !isIn(result) && len(draw.traces) < maxTraces {
				for _, text := range spellings(result) {
					draw.traces = append(draw.traces, trace{text: text, isDerived: true})
				}
			}
		}
	}
}

// trace is a text by which a part of a draw is seen: a spelling of it, or of what a function made of it.
type trace struct {
	text      string
	part      int
	isDerived bool
}

// written is a part without the line's end that a template may trim.
func (d *Draw) written(part int) string { return strings.TrimSuffix(d.Parts[part], "\n") }

func (d *Draw) startTraces() {
	for part := range d.Parts {
		for _, text := range spellings(d.written(part)) {
			d.traces = append(d.traces, trace{text: text, part: part})
		}
		// YAML drops the spaces around a value that has no quotes.
		if text := strings.TrimSpace(d.Parts[part]); text != d.written(part) && len(text) >= minTraced {
			d.traces = append(d.traces, trace{text: text, part: part})
		}
	}
}
