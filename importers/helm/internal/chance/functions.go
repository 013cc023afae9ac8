package chance

import (
	"fmt"
	"maps"
	"reflect"
	"strconv"
	"strings"
	"text/template"
	"time"
	"unicode"

	"github.com/Masterminds/sprig/v3"
	"helm.sh/helm/v4/pkg/chart/common"

	"windlass.dev/helm/internal/object"
)

// The importer puts these marks in the templates, so that a draw knows where it is.
const (
	// TemplateMark starts each file, and is given the file's context.
	TemplateMark = "windlassTemplate"
	// LineMark comes before each action that may draw, and is given a digest of its line.
	LineMark = "windlassLine"
)

// form is what a function's result looks like. Whoever can write Secrets can change a stored draw, and must
// not get to write YAML that way.
type form int

const (
	token form = iota
	line
	pemBlock
)

var functions = map[string]form{
	"randAlphaNum": token, "randAlpha": token, "randNumeric": token, "randInt": token, "randBytes": token,
	"uuidv4": token, "bcrypt": token, "encryptAES": token,
	"randAscii": line, "shuffle": line, "htpasswd": line,
	"genPrivateKey": pemBlock, "genCA": pemBlock, "genCAWithKey": pemBlock,
	"genSelfSignedCert": pemBlock, "genSelfSignedCertWithKey": pemBlock,
	"genSignedCert": pemBlock, "genSignedCertWithKey": pemBlock,
}

// Draws says whether a template function gives a random result.
func Draws(function string) bool { _, ok := functions[function]; return ok }

func isToken(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool {
		return c > unicode.MaxASCII || !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("+/=$._-", c)
	})
}

func (f form) admits(part string) bool {
	switch f {
	case token:
		return isToken(part)
	case line:
		return !strings.ContainsFunc(part, func(c rune) bool { return !unicode.IsPrint(c) })
	}
	// A key that was never stored is empty.
	return part == "" || isPEM(part)
}

// round is one render's draws.
type round struct {
	time time.Time
	// offered are the results to give, by [Draw.key], and forced those to give whatever the arguments, by [Draw.position].
	offered, forced map[string][]string
	// isSham has it skip the work of making keys.
	isSham bool

	template, line string
	counts         map[string]int
	used           []*Draw
	askedTime      bool
	// keyless is the certificate of an authority that was asked to sign, and whose key is not known.
	keyless string
}

func (r *round) funcs() template.FuncMap {
	originals := sprig.GenericFuncMap()
	now := func() time.Time { r.askedTime = true; return r.time }
	// Sprig takes what is not a time for the present.
	timeOf := func(value any) any {
		switch value.(type) {
		case time.Time, *time.Time, int, int32, int64:
			return value
		}
		return now()
	}
	inZone := func(format string, at any, zone string) string {
		return originals["dateInZone"].(func(string, any, string) string)(format, timeOf(at), zone)
	}
	funcs := template.FuncMap{
		TemplateMark: r.enter,
		LineMark:     func(line string) string { r.line = line; return "" },
		"now":        now,
		"dateInZone": inZone, "date_in_zone": inZone,
		"date":           func(format string, at any) string { return inZone(format, at, "Local") },
		"htmlDate":       func(at any) string { return inZone(time.DateOnly, at, "Local") },
		"htmlDateInZone": func(at any, zone string) string { return inZone(time.DateOnly, at, zone) },
		"ago": func(at any) string {
			then, _ := time.Parse(time.RFC3339, inZone(time.RFC3339, at, "UTC"))
			return now().Sub(then).Round(time.Second).String()
		},
	}
	maps.Copy(funcs, r.tracing(originals))
	r.counts = map[string]int{}
	for name := range functions {
		original := reflect.ValueOf(originals[name])
		funcs[name] = reflect.MakeFunc(original.Type(), func(arguments []reflect.Value) []reflect.Value {
			return r.call(name, original, arguments)
		}).Interface()
	}
	return funcs
}

// enter leaves out the chart's own name. A file that another includes has that other's context, and draws as part of it.
func (r *round) enter(context any) string {
	if values, ok := context.(common.Values); ok {
		if file, ok := values["Template"].(common.Values); ok {
			name, _ := file["Name"].(string)
			_, r.template, _ = strings.Cut(name, "/")
			r.line = ""
		}
	}
	return ""
}

func (r *round) call(function string, original reflect.Value, arguments []reflect.Value) []reflect.Value {
	draw := &Draw{Function: function, Template: r.template, Line: r.line}
	printed := make([]string, len(arguments))
	for i, argument := range arguments {
		printed[i] = fmt.Sprint(argument)
	}
	draw.Arguments = object.Digest(printed)
	first := draw.position()
	draw.Nth = r.counts[first]
	r.counts[first]++

	draw.Parts = r.forced[draw.position()]
	if draw.Parts == nil {
		draw.Parts = r.offered[draw.key()]
	}
	if draw.Parts == nil && r.isSham && functions[function] == pemBlock {
		draw.Parts = []string{"x", "x"}
	}
	if draw.Parts == nil {
		for _, argument := range arguments {
			if argument.Kind() == reflect.Struct && partsOf(argument)[1] == "" {
				r.keyless = partsOf(argument)[0]
			}
		}
		results := original.Call(arguments)
		// Some of Sprig's functions give an error's text as their result.
		if draw.Parts = partsOf(results[0]); len(results) == 2 && !results[1].IsNil() || !functions[function].admits(draw.Parts[0]) {
			return results
		}
	}
	r.trace(textsOf(arguments...), draw.Parts[:1])
	draw.startTraces()
	r.used = append(r.used, draw)
	results := []reflect.Value{resultOf(original.Type().Out(0), draw.Parts)}
	if original.Type().NumOut() == 2 {
		results = append(results, reflect.Zero(original.Type().Out(1)))
	}
	return results
}

// partsOf takes a string, a number, or Sprig's pair of a certificate and its key.
func partsOf(result reflect.Value) []string {
	if result.Kind() == reflect.Struct {
		return []string{result.Field(0).String(), result.Field(1).String()}
	}
	return []string{fmt.Sprint(result)}
}

func resultOf(resultType reflect.Type, parts []string) reflect.Value {
	result := reflect.New(resultType).Elem()
	switch result.Kind() {
	case reflect.Struct:
		result.Field(0).SetString(parts[0])
		result.Field(1).SetString(parts[len(parts)-1])
	case reflect.Int:
		number, _ := strconv.ParseInt(parts[0], 10, 64)
		result.SetInt(number)
	default:
		result.SetString(parts[0])
	}
	return result
}
